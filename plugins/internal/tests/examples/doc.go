// Package examples checks the alert rules, the dashboard and the Nomad job that
// operators copy from examples/. Package e2e runs the example policies.
package examples
