package provider

import "context"

// PermissionChecker is a Pool that can try its writes without making them.
type PermissionChecker interface {
	// CheckPermissions is given the pool's latest observation, and changes nothing.
	// A denial is a finding that names the action and what will fail. A write that
	// cannot be tried is one that begins with "not checked:".
	CheckPermissions(context.Context, Observation) []Finding
}

// CloudChecker is a Cloud that uses something which belongs to no pool, such as a queue.
type CloudChecker interface {
	// CheckCloud changes nothing.
	CheckCloud(context.Context) []Finding
}

// TypeLister is a Pool that may launch machines of several types.
type TypeLister interface {
	// MachineTypes is called only by validate, after Observe, so it may need a
	// permission that scaling does not. It may give nothing for a pool of one type.
	MachineTypes(context.Context) ([]MachineType, error)
}

// MachineType is one kind of machine that a pool may launch.
type MachineType struct {
	Name string
	// Architecture is empty if the cloud does not say.
	Architecture     string
	VCPUs, MemoryMiB int
	// Weight is the units that one machine counts for. Zero stands for 1.
	Weight int
}
