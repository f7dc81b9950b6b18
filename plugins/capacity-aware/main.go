// Command capacity-aware is the strategy plugin that backs off from, and
// shifts demand past, groups that the cloud refuses.
package main

import "github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/bundle"

func main() { bundle.Strategy().Main() }
