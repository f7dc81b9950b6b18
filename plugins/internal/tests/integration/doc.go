// Package integration runs the real agent and the plugins against programs that
// we did not write: Nomad, and moto's imitation of AWS. Its tests need Linux
// and the build tag "integration"; run them with `make test-integration`.
package integration
