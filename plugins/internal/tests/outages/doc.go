// Package outages scores the plugins in outages, beside the stock plugins, a floor
// and models of other autoscalers. It holds only a benchmark, which docs/outages.md describes.
package outages
