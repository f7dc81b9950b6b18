// Command gce-mig is the target plugin for Compute Engine's managed instance groups.
package main

import (
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/bundle"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce/mig"
)

func main() { bundle.Target(mig.Driver).Main() }
