// Command nomad-demand is the APM plugin that turns the work that Nomad runs and
// cannot place into the number of nodes needed.
package main

import "github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/bundle"

func main() { bundle.Demand().Main() }
