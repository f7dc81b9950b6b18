package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	keyFleetID         = "fleet_id"
	keyTemplateID      = "launch_template_id"
	keyTemplateName    = "launch_template_name"
	keyTemplateVersion = "launch_template_version"
	keyInstanceTypes   = "instance_types"
	keySubnetIDs       = "subnet_ids"
	keyCapacityType    = "capacity_type"
	keyStrategy        = "allocation_strategy"
)

// Limits on one pool. EC2 rejects a request of some thousand overrides as too
// large, and every offering is weighed at every step.
const (
	maxInstanceTypes = 300
	maxSubnets       = 50
	maxOfferings     = 3000
)

var (
	recipeKeys = []string{
		keyTemplateID, keyTemplateName, keyTemplateVersion, keyInstanceTypes, keySubnetIDs, keyCapacityType, keyStrategy,
	}
	// strategies lists each market's allocation strategies, the default first.
	strategies = map[refusal.Market][]string{
		refusal.OnDemand: {"lowest-price", "prioritized"},
		refusal.Spot: {
			"price-capacity-optimized", "capacity-optimized", "capacity-optimized-prioritized", "diversified", "lowest-price",
		},
	}

	instanceTypeForm = regexp.MustCompile(`^[a-z][a-z0-9-]*\.[a-z0-9-]+$`)
	subnetForm       = regexp.MustCompile(`^subnet-[0-9a-z-]+$`)
	versionForm      = regexp.MustCompile(`^[1-9][0-9]*$`)
	// tagValueForm leaves out "*" and "?", which are wildcards in a tag search.
	tagValueForm = regexp.MustCompile(`^[\pL\pN +=._:/@-]{1,256}$`)
)

// FleetDriver has no Connect; package fleet adds it.
func FleetDriver(fallback DefaultRegion) provider.Driver {
	return driver("aws-ec2-fleet", append([]string{keyFleetID}, recipeKeys...), func(pool provider.PoolConfig) (string, error) {
		cfg, err := ParseFleet(pool, fallback)
		return cfg.ID, err
	})
}

// Fleet has either a FleetID or a Recipe.
type Fleet struct {
	ID, Region string
	FleetID    string
	Recipe
}

// Recipe says how to launch instant fleets and how to tag their instances.
type Recipe struct {
	Group, Name                               string
	TemplateID, TemplateName, TemplateVersion string
	InstanceTypes, Subnets                    []string
	Market                                    refusal.Market
	Strategy                                  string
}

// ParseFleet reads a pool's keys.
func ParseFleet(pool provider.PoolConfig, fallback DefaultRegion) (Fleet, error) {
	block := pool.Settings
	cfg := Fleet{Region: Region(block, fallback)}
	var tagErr error
	if cfg.FleetID = choice(block, keyFleetID, keyTemplateID, keyTemplateName); cfg.FleetID != "" {
		checkMaintain(block, cfg.FleetID)
		cfg.ID = poolID(block, cfg.Region, cfg.FleetID)
	} else {
		cfg.Recipe = parseRecipe(pool)
		tagErr = checkTags(pool)
		cfg.ID = poolID(block, cfg.Region, "instant", strings.ReplaceAll(pool.Group, "/", "%2F"), pool.Name)
	}
	if err := errors.Join(block.Err(), tagErr); err != nil {
		return Fleet{}, err
	}
	return cfg, nil
}

// choice gives a key's value, unless the key is only inherited and the pool
// itself chose one of its alternatives.
func choice(block *settings.Block, key string, alternatives ...string) string {
	if !block.Overrides(key) && slices.ContainsFunc(alternatives, block.Overrides) {
		return ""
	}
	return block.String(key)
}

func checkMaintain(block *settings.Block, fleetID string) {
	if !strings.HasPrefix(fleetID, "fleet-") {
		block.Reject(keyFleetID, `an EC2 Fleet's ID, which starts with "fleet-"`)
	}
	for _, key := range recipeKeys {
		if block.Overrides(key) {
			block.Reject(key, "no value beside fleet_id, since an existing fleet has its own")
		}
	}
}

func parseRecipe(pool provider.PoolConfig) Recipe {
	block := pool.Settings
	r := Recipe{
		Group:           pool.Group,
		Name:            pool.Name,
		TemplateID:      choice(block, keyTemplateID, keyTemplateName),
		TemplateName:    choice(block, keyTemplateName, keyTemplateID),
		TemplateVersion: parseVersion(block),
		InstanceTypes:   parseList(block, keyInstanceTypes, instanceTypeForm, maxInstanceTypes, "m7i.large,m6i.large"),
		Subnets:         parseList(block, keySubnetIDs, subnetForm, maxSubnets, "subnet-0a1b2c3d,subnet-4e5f6a7b"),
		Market:          refusal.Market(block.Keyword(keyCapacityType, string(refusal.OnDemand), string(refusal.OnDemand), string(refusal.Spot))),
	}
	r.Strategy = block.Keyword(keyStrategy, strategies[r.Market][0], strategies[r.Market]...)
	switch {
	case r.TemplateID == "" && r.TemplateName == "":
		block.Reject(keyTemplateID, "one of launch_template_id, launch_template_name and fleet_id")
	case r.TemplateID != "" && r.TemplateName != "":
		block.Reject(keyTemplateName, "no value beside launch_template_id")
	case r.TemplateID != "" && !strings.HasPrefix(r.TemplateID, "lt-"):
		block.Reject(keyTemplateID, `a launch template's ID, which starts with "lt-"`)
	}
	if offerings := len(r.InstanceTypes) * len(r.Subnets); offerings > maxOfferings {
		block.Reject(keyInstanceTypes, fmt.Sprintf("at most %d combinations with subnet_ids, not %d", maxOfferings, offerings))
	}
	return r
}

func parseVersion(block *settings.Block) string {
	version := block.String(keyTemplateVersion)
	switch strings.ToLower(strings.TrimPrefix(version, "$")) {
	case "", "default":
		return "$Default"
	case "latest":
		return "$Latest"
	}
	if !versionForm.MatchString(version) {
		block.Reject(keyTemplateVersion, "a version number, $Default or $Latest")
	}
	return version
}

func parseList(block *settings.Block, key string, form *regexp.Regexp, limit int, example string) []string {
	items := block.List(key)
	expected := fmt.Sprintf("a comma-separated list such as %q", example)
	switch bad := slices.IndexFunc(items, func(item string) bool { return !form.MatchString(item) }); {
	case len(items) == 0:
		block.Reject(key, expected)
	case len(items) > limit:
		block.Reject(key, fmt.Sprintf("at most %d items, not %d", limit, len(items)))
	case bad >= 0:
		block.Reject(key, fmt.Sprintf("%s, without %.40q", expected, items[bad]))
	default:
		return items
	}
	return nil
}

func checkTags(pool provider.PoolConfig) error {
	const expected = "a name of letters, digits and +-=._:/@, since the instances of instant fleets are tagged with it"
	if !tagValueForm.MatchString(pool.Group) {
		return &settings.Error{Key: "capacity_group", Value: pool.Group, Expected: expected}
	}
	if !tagValueForm.MatchString(pool.Name) {
		return &settings.Error{Key: "pool_" + pool.Name, Value: pool.Name, Expected: expected}
	}
	return nil
}
