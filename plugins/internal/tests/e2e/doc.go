// Package e2e tests the built plugins under the real, unmodified agent, against
// the fake clouds. Run `make agent build` first; RIG_PLUGIN_DIR names other
// binaries to test.
//
// The tests run on real time, and on machines of any speed. So they wait for
// conditions, and count evaluations and calls, never seconds.
package e2e
