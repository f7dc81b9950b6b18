// Package drivers lists the target drivers as far as they work without a
// cloud's SDK, so that any binary can check and explain for all of them.
package drivers

import (
	"cmp"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/nomad-autoscaler/plugins"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// Driver is a target driver. Connect is set only in the driver's own binary.
type Driver struct {
	provider.Driver
	// CheckConnect rejects the values that Connect would, without looking for credentials.
	CheckConnect func(*settings.Block)
}

// All gives every driver, with those that this binary links in full in the
// place of their catalog entries.
func All(linked ...provider.Driver) []Driver {
	checkAWS := func(b *settings.Block) {
		catalog.ParseCredentials(b)
		catalog.Region(b, regionFromEnvironment)
	}
	all := []Driver{
		{gce.Driver, checkGCE},
		{catalog.FleetDriver(regionFromEnvironment), checkAWS},
		{catalog.ASGDriver(regionFromEnvironment), checkAWS},
	}
	for i := range all {
		if at := slices.IndexFunc(linked, func(d provider.Driver) bool { return d.Name == all[i].Name }); at >= 0 {
			all[i].Driver = linked[at]
		}
	}
	return all
}

func regionFromEnvironment() string {
	return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
}

func checkGCE(b *settings.Block) {
	if endpoint := b.String(gce.KeyEndpoint); endpoint != "" {
		if u, err := url.Parse(endpoint); err != nil || u.Host == "" {
			b.Reject(gce.KeyEndpoint, "a URL such as https://compute.googleapis.com/compute/v1/")
		}
	}
}

const windowsSuffix = ".exe"

// NameOn gives what an agent's block must say as its driver on an operating
// system, and so what the plugin must call itself. On Windows the agent prefers
// a file to a built-in driver only if the driver's name ends in ".exe".
func NameOn(goos, driver string) string {
	if goos == "windows" && IsBuiltIn(driver) {
		return driver + windowsSuffix
	}
	return driver
}

// Canonical undoes NameOn.
func Canonical(driver string) string {
	if name := strings.TrimSuffix(driver, windowsSuffix); IsBuiltIn(name) {
		return name
	}
	return driver
}

// IsBuiltIn reports whether the agent has a driver of the same name as one of ours.
func IsBuiltIn(driver string) bool {
	return driver == plugins.InternalTargetGCEMIG || driver == plugins.InternalTargetAWSASG
}

// Find gives the driver that an agent's block names, or nil if it is not ours.
func Find(all []Driver, driver string) *Driver {
	if i := slices.IndexFunc(all, func(d Driver) bool { return d.Name == Canonical(driver) }); i >= 0 {
		return &all[i]
	}
	return nil
}
