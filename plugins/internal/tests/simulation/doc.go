// Package simulation plays random outages against the real plugins and the
// fakes, on virtual time, and checks the safety rules at every step. It holds
// only tests; docs/simulation.md says how to run and replay them.
package simulation
