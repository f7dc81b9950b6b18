package strategy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	keyGroup             = "capacity_group"
	keyMode              = "mode"
	keyChain             = "chain"
	keyShiftOn           = "shift_on"
	keyFallbackDelay     = "fallback_delay"
	keyReturnToPreferred = "return_to_preferred"

	maxChain = 20
	// Unbounded is the Max of a last member that states none.
	Unbounded = 1_000_000
)

// chainKeys have no effect without a chain.
var chainKeys = []string{keyShiftOn, keyFallbackDelay, keyReturnToPreferred}

// Keys are those of a strategy block, apart from its mode's.
var Keys = append([]string{keyGroup, keyMode, keyChain}, chainKeys...)

// holdingClasses are those that can leave a group with no pool to ask.
var holdingClasses = []refusal.Class{refusal.Capacity, refusal.Quota, refusal.Config, refusal.Permission, refusal.Transient, refusal.Unknown}

// Config is a check's strategy block.
type Config struct {
	Group string
	Mode  string
	Chain []Link

	shiftOn           []refusal.Class
	fallbackDelay     time.Duration
	returnToPreferred bool
}

// Link is a member of a chain, with its bounds.
type Link struct {
	Group    string
	Min, Max int
}

// ParseConfig reads all but the mode's own keys, which are the mode's to judge.
func ParseConfig(block map[string]string) (Config, []settings.Warning, error) {
	b := settings.New(block)
	c := Config{
		Group:             b.String(keyGroup),
		Mode:              b.Keyword(keyMode, targetValue, slices.Sorted(maps.Keys(modes))...),
		shiftOn:           parseShiftOn(b),
		fallbackDelay:     b.Duration(keyFallbackDelay, 0, 0),
		returnToPreferred: b.Bool(keyReturnToPreferred),
	}
	c.Chain = parseChain(b, c.Group)

	warnings := settings.Unknown(block, slices.Concat(Keys, modes[c.Mode].keys))
	if c.Group == "" {
		warnings = append(warnings, settings.Warning{Key: keyGroup, Message: "without capacity_group the strategy is plain " + c.Mode})
	}
	for _, key := range chainKeys {
		if b.Overrides(key) && !b.Overrides(keyChain) {
			warnings = append(warnings, settings.Warning{Key: key, Message: fmt.Sprintf("%q has no effect in a strategy block without chain", key)})
		}
	}
	return c, warnings, b.Err()
}

func parseShiftOn(b *settings.Block) []refusal.Class {
	var classes []refusal.Class
	for _, word := range b.List(keyShiftOn) {
		class := refusal.Class(strings.ToLower(word))
		if !slices.Contains(holdingClasses, class) {
			b.Reject(keyShiftOn, fmt.Sprintf("a list drawn from %v; throttling never shifts demand", holdingClasses))
			break
		}
		classes = append(classes, class)
	}
	if classes == nil {
		return holdingClasses
	}
	return classes
}

var (
	// A group's name may hold a colon, so only a tail that starts like a number is taken for bounds.
	boundedLink = regexp.MustCompile(`^(.*?)\s*:(\s*(?:[-\d][^:/]*)?)$`)
	bounds      = regexp.MustCompile(`^\s*(\d{1,6})\s*-\s*(\d{0,6})\s*$`)
)

func parseChain(b *settings.Block, own string) []Link {
	reject := func(format string, args ...any) []Link {
		b.Reject(keyChain, fmt.Sprintf(format, args...))
		return nil
	}
	items := strings.FieldsFunc(b.String(keyChain), func(r rune) bool { return r == ',' })
	if len(items) > maxChain {
		return reject("at most %d members", maxChain)
	}

	var chain []Link
	for i, item := range items {
		link, ok := parseLink(strings.TrimSpace(item))
		switch {
		case !ok:
			return reject(`%.40q to be a group with optional bounds, lower first, as in "spot:0-50"`, item)
		case link.Max == Unbounded && i < len(items)-1:
			return reject(`an upper bound on %.40q, as in "spot:0-50", since a strategy cannot see its policy's max`, link.Group)
		case position(chain, link.Group) >= 0:
			return reject("%.40q only once", link.Group)
		}
		chain = append(chain, link)
	}
	if len(chain) > 0 && position(chain, own) < 0 {
		return reject("this block's capacity_group, %.40q, among the members", own)
	}
	return chain
}

func parseLink(item string) (Link, bool) {
	parts := boundedLink.FindStringSubmatch(item)
	if parts == nil {
		return Link{Group: item, Max: Unbounded}, true
	}
	numbers := bounds.FindStringSubmatch(parts[2])
	if numbers == nil {
		return Link{}, false
	}
	// The pattern admits only short runs of digits.
	link := Link{Group: parts[1], Max: Unbounded}
	link.Min, _ = strconv.Atoi(numbers[1])
	if numbers[2] != "" {
		link.Max, _ = strconv.Atoi(numbers[2])
	}
	return link, link.Group != "" && link.Min <= link.Max
}

func position(chain []Link, group string) int {
	return slices.IndexFunc(chain, func(l Link) bool { return l.Group == group })
}
