// Command aws-asg is the target plugin for Auto Scaling groups.
package main

import (
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/asg"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/bundle"
)

func main() { bundle.Target(asg.Driver).Main() }
