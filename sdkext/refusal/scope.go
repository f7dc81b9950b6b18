package refusal

import (
	"slices"
	"strings"
)

// Market is the way a machine is paid for.
type Market string

// The markets. Clouds run out of each, and set quotas on each, separately.
const (
	OnDemand Market = "on-demand"
	Spot     Market = "spot"
)

// Offering is one kind of machine in one place. A provider leaves empty what
// it cannot find out.
type Offering struct {
	// Pool is the ID of the pool that offers it.
	Pool string `json:"pool,omitempty"`
	// Account is the project or account, unique across clouds: "gce:acme".
	Account     string `json:"account,omitempty"`
	Region      string `json:"region,omitempty"`
	Zone        string `json:"zone,omitempty"`
	Subnet      string `json:"subnet,omitempty"`
	MachineType string `json:"machine_type,omitempty"`
	Market      Market `json:"market,omitempty"`
	VCPUs       int    `json:"vcpus,omitempty"`
	GPUs        int    `json:"gpus,omitempty"`
	// Quotas names the quotas that such a machine draws on.
	Quotas []string `json:"quotas,omitempty"`
}

// Scope is how far a refusal reaches. Every field that is set narrows it.
type Scope struct {
	Pool        string `json:"pool,omitempty"`
	Account     string `json:"account,omitempty"`
	Region      string `json:"region,omitempty"`
	Zone        string `json:"zone,omitempty"`
	Subnet      string `json:"subnet,omitempty"`
	MachineType string `json:"machine_type,omitempty"`
	Market      Market `json:"market,omitempty"`
	// Quota narrows the scope to offerings that draw on it. Beside Pool it is
	// only a label: a provider names the pool when it cannot tell which
	// offerings share the quota.
	Quota string `json:"quota,omitempty"`
}

// Covers reports whether the offering lies within the scope. What an offering
// leaves unknown matches nothing, since asking once in vain costs less than
// shunning a pool that has room.
func (s Scope) Covers(o Offering) bool {
	return within(s.Pool, o.Pool) &&
		within(s.Account, o.Account) &&
		within(s.Region, o.Region) &&
		within(s.Zone, o.Zone) &&
		within(s.Subnet, o.Subnet) &&
		within(s.MachineType, o.MachineType) &&
		within(s.Market, o.Market) &&
		(s.Quota == "" || s.Pool != "" || slices.Contains(o.Quotas, s.Quota))
}

func within[T ~string](limit, value T) bool { return limit == "" || limit == value }

// String gives the scope for people, such as "quota=N2D_CPUS region=europe-west1".
func (s Scope) String() string {
	var parts []string
	for _, field := range [][2]string{
		{"quota", s.Quota}, {"type", s.MachineType}, {"market", string(s.Market)},
		{"subnet", s.Subnet}, {"zone", s.Zone}, {"region", s.Region},
		{"account", s.Account}, {"pool", s.Pool},
	} {
		if field[1] != "" {
			parts = append(parts, field[0]+"="+field[1])
		}
	}
	return strings.Join(parts, " ")
}
