// Package cloudtest is the ground on which clouds and Nomad are faked at the
// HTTP level, for the real SDK clients and the real agent.
//
// A [World] has the clock, the machines, the log of calls and the injected
// faults. It reports an error whenever a client causes the death of a machine
// that still holds work. The services are in packages of their own, and each is
// attached on first use:
//
//	world := cloudtest.New(t, cloudtest.Config{})
//	mig := fakegce.In(world).AddMIG(fakegce.MIGConfig{...})
//	nodes := fakenomad.In(world).Nodes()
//
// A World starts no goroutine. Each request or inspection first catches up
// with time.Now, so it runs on real time and inside a testing/synctest bubble,
// where the same seed and the same calls give the same history.
//
// # Faking another cloud
//
// Any package can implement [Fake] and [Attach] it, after fakenomad.In. A fake
// has no lock, clock or source of chance of its own. Its handlers and events
// run under the World's lock, and the methods that it offers to tests take
// [World.Lock]. Under that lock, and only there, it may use:
//
//   - [World.Now], [World.After] and [World.At] for time, and [World.Wake] to
//     end blocking reads;
//   - [World.Rand] and [World.UUID] for chance;
//   - [World.StartMachine] and [World.StartJoinedMachine] to add machines;
//   - [World.KillMachine] to end one for a client, and [World.LoseMachine] to
//     end one by itself;
//   - [World.Failf] to report any other harm.
package cloudtest
