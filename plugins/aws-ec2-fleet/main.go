// Command aws-ec2-fleet is the target plugin for EC2 Fleets.
package main

import (
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/fleet"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/bundle"
)

func main() { bundle.Target(fleet.Driver).Main() }
