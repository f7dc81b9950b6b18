// Package fit says whether a task group fits a Nomad node, or a node that has
// not been launched yet, and how many new nodes waiting work needs.
//
// It follows Nomad's documented behaviour, and the integration tests hold it
// against the real scheduler. It does no I/O and reads no clock.
//
// [WorkOf], [NodeOf] and [AllocStub.Alloc] turn what Nomad's API returns into
// small values that never change and may be shared between goroutines. A
// [Plan] then fits waiting work into free room and packs the rest onto a
// [Shape].
package fit
