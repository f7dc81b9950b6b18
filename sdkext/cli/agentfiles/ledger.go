package agentfiles

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// LedgerPlace is equal for plugin blocks that are sure to share a ledger.
type LedgerPlace struct {
	// Dir is empty for Nomad Variables, and the rest is empty for files.
	Dir                        string
	Address, Region, Namespace string
}

// LedgerOf gives the place that a plugin's keys name.
func LedgerOf(block map[string]string) (LedgerPlace, error) {
	b := settings.New(block)
	if b.Keyword("ledger", "file", "file", "nomad") == "nomad" {
		namespace := b.String("nomad_namespace")
		if namespace == "" || namespace == api.AllNamespacesNamespace {
			namespace = api.DefaultNamespace
		}
		address := cmp.Or(b.String("nomad_address"), api.DefaultConfig().Address)
		return LedgerPlace{Address: address, Region: b.String("nomad_region"), Namespace: namespace}, nil
	}
	records, err := ledger.Open(block, hclog.NewNullLogger(), nil)
	if err != nil {
		return LedgerPlace{}, err
	}
	return LedgerPlace{Dir: filepath.Clean(records.String())}, nil
}

// InNomad reports whether the records are Nomad Variables.
func (p LedgerPlace) InNomad() bool { return p.Dir == "" }

func (p LedgerPlace) String() string {
	switch {
	case !p.InNomad():
		return p.Dir
	case p.Region != "":
		return fmt.Sprintf("Nomad Variables at %s (region %s, namespace %s)", p.Address, p.Region, p.Namespace)
	default:
		return fmt.Sprintf("Nomad Variables at %s (namespace %s)", p.Address, p.Namespace)
	}
}
