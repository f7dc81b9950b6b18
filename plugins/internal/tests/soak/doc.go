// Package soak runs the plugins through a simulated week, to see that they keep
// nothing of the policies that have gone. docs/scale.md describes it.
package soak
