// Package bench measures the targets on large clusters, beside the stock ones
// and under the real agent. docs/scale.md describes it.
package bench
