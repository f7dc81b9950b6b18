// Package gce is what the gce-mig driver knows without Google's SDK: its keys,
// its errors and its nodes. Every binary links it, to check configuration.
package gce

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

// The keys of the driver.
const (
	KeyCredentials = "credentials"
	KeyEndpoint    = "gce_endpoint"

	keyProject = "project"
	keyZone    = "zone"
	keyRegion  = "region"
	keyName    = "mig_name"

	keyRetryAttempts = "retry_attempts"
)

// Driver has no Connect; package mig adds it.
var Driver = provider.Driver{
	Name:      "gce-mig",
	AgentKeys: []string{KeyCredentials, KeyEndpoint},
	PoolKeys:  []string{keyProject, keyZone, keyRegion, keyName, keyRetryAttempts},
	NoEffect: map[string]string{
		keyRetryAttempts: "it limits how long the built-in target waits for the group to become stable, and this one does not wait; " +
			"the nearest key is launch_timeout",
	},
	Explain:  explain,
	Identify: identify,
	PoolID: func(config provider.PoolConfig) (string, error) {
		group, err := ParseGroup(config)
		return group.ID(), err
	},
	CheckConnect: checkEndpoint,
}

func checkEndpoint(b *settings.Block) {
	if endpoint := b.String(KeyEndpoint); endpoint != "" {
		if u, err := url.Parse(endpoint); err != nil || u.Host == "" {
			b.Reject(KeyEndpoint, "a URL such as https://compute.googleapis.com/compute/v1/")
		}
	}
}

// Group names a managed instance group. Zone is empty if it is regional.
type Group struct {
	Project, Region, Zone, Name string
}

// ID is the group's pool ID.
func (g Group) ID() string { return path.Join(g.Project, cmp.Or(g.Zone, g.Region), g.Name) }

var (
	// Projects of a domain are written "example.com:name".
	projectName  = regexp.MustCompile(`^[a-z0-9][-a-z0-9.:]{0,99}$`)
	regionName   = regexp.MustCompile(`^[a-z][-a-z0-9]{0,40}[0-9]$`)
	zoneName     = regexp.MustCompile(`^[a-z][-a-z0-9]{0,40}[0-9]-[a-z0-9]+$`)
	resourceName = regexp.MustCompile(`^[a-z][-a-z0-9]{0,62}$`)
)

// ParseGroup reads a pool's keys.
func ParseGroup(config provider.PoolConfig) (Group, error) {
	b := config.Settings
	read := func(key string, form *regexp.Regexp, expected string) string {
		value := strings.ToLower(b.String(key))
		if !form.MatchString(value) {
			b.Reject(key, expected)
		}
		return value
	}
	g := Group{
		Project: read(keyProject, projectName, "a project ID"),
		Name:    read(keyName, resourceName, "the name of a managed instance group"),
	}
	// A zone wins wherever it stands, as in stock, except over a pool line's own region.
	if b.String(keyRegion) != "" && (b.String(keyZone) == "" || b.Overrides(keyRegion) && !b.Overrides(keyZone)) {
		g.Region = read(keyRegion, regionName, "a region such as europe-west1")
	} else {
		g.Zone = read(keyZone, zoneName, "a zone such as europe-west1-b, or else the key region")
		g.Region = g.Zone[:max(0, strings.LastIndex(g.Zone, "-"))]
	}
	return g, b.Err()
}

// MemberID names an instance as deleteInstances takes it.
func MemberID(zone, name string) string { return "zones/" + zone + "/instances/" + name }

func identify(attributes map[string]string) provider.Identity {
	identity := provider.Identity{MachineID: attributes["unique.platform.gce.id"]}
	name, _, _ := strings.Cut(attributes["unique.platform.gce.hostname"], ".")
	if zone := attributes["platform.gce.zone"]; zone != "" && name != "" {
		identity.MemberID = MemberID(zone, name)
	}
	return identity
}
