// Package simulation plays random outages, operators and clouds that mislead
// against the real plugins and the fakes, on virtual time, and judges the
// plugins by what the fakes hold. It has only tests; docs/simulation.md says how
// to run and replay them.
package simulation
