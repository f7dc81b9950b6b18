package query

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logfmt/logfmt"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	maxQueryLength = 4 << 10
	maxHeadroom    = 100_000
	maxPercent     = 1000
)

var (
	// looseSyntax matches a quoted value, to leave it alone, or else what people
	// write that logfmt does not: a space beside "=", and a comma between pairs.
	looseSyntax = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\s*=\s*'[^']*'|\s*=\s+[^\s=]+=|\s*=\s*|\s*[,;]\s+|[,;][\w./-]+=|\s+`)
	quantity    = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-z]*)$`)

	// otherNames are what the same things are called in the blocks beside a query.
	otherNames = map[string]string{"capacity_group": keyGroup, "class": keyNodeClass}
)

func split(text string) (map[string]string, error) {
	bad := func(expected string) error { return &settings.Error{Key: "query", Value: text, Expected: expected} }
	if len(text) > maxQueryLength {
		return nil, bad(fmt.Sprintf("at most %d bytes", maxQueryLength))
	}
	pairs := map[string]string{}
	decoder := logfmt.NewDecoder(strings.NewReader(looseSyntax.ReplaceAllStringFunc(text, tighten)))
	for decoder.ScanRecord() {
		for decoder.ScanKeyval() {
			key := canonical(string(decoder.Key()))
			if _, twice := pairs[key]; twice || len(decoder.Value()) == 0 {
				return nil, bad(fmt.Sprintf("exactly one value for %.40q, as in group=batch headroom=2", key))
			}
			pairs[key] = string(decoder.Value())
		}
	}
	if decoder.Err() != nil {
		return nil, bad("key=value pairs separated by spaces, as in group=batch headroom=2")
	}
	return pairs, nil
}

func tighten(match string) string {
	switch trimmed := strings.TrimSpace(match); {
	case match[0] == '"', strings.Count(match, "=") > 1 && match[len(match)-1] == '=':
		return match
	case strings.HasSuffix(match, "'"):
		return "=" + strconv.Quote(match[strings.Index(match, "'")+1:len(match)-1])
	case trimmed == "=":
		return trimmed
	default:
		return " " + strings.TrimLeft(trimmed, ",;")
	}
}

// canonical leaves the name after a prefix alone, since Nomad minds its case.
func canonical(key string) string {
	if prefix := prefixOf(key); prefix != "" {
		return prefix + key[len(prefix):]
	}
	key = strings.ReplaceAll(strings.ToLower(key), "-", "_")
	if name, ok := otherNames[key]; ok {
		return name
	}
	return key
}

func prefixOf(key string) string {
	for _, prefix := range []string{metaPrefix, attrPrefix, devicePrefix} {
		if len(key) > len(prefix) && strings.EqualFold(key[:len(prefix)], prefix) {
			return prefix
		}
	}
	return ""
}

func withPrefix(pairs map[string]string, prefix string) map[string]string {
	var found map[string]string
	for key, value := range pairs {
		if prefixOf(key) == prefix {
			if found == nil {
				found = map[string]string{}
			}
			found[key[len(prefix):]] = value
		}
	}
	return found
}

func devices(b *settings.Block, pairs map[string]string) map[string]int {
	var counts map[string]int
	for _, name := range slices.Sorted(maps.Keys(withPrefix(pairs, devicePrefix))) {
		if parts := strings.SplitN(name, "/", 3); slices.Contains(parts, "") {
			b.Reject(devicePrefix+name, "a device named as in a job: gpu, nvidia/gpu or nvidia/gpu/MODEL")
		}
		if counts == nil {
			counts = map[string]int{}
		}
		counts[name] = b.Int(devicePrefix+name, 0)
	}
	return counts
}

// unit is what a size is kept in, with the ways to write it.
type unit struct {
	expected string
	factors  map[string]float64
}

var (
	megahertz = unit{"MHz, as in 8000 or 8GHz", map[string]float64{"": 1, "mhz": 1, "ghz": 1000}}
	// Nomad's own "MB" is 1024 KiB.
	mebibytes = unit{"MB, as in 16384 or 16GB", map[string]float64{
		"": 1, "m": 1, "mb": 1, "mi": 1, "mib": 1,
		"g": 1 << 10, "gb": 1 << 10, "gi": 1 << 10, "gib": 1 << 10,
		"t": 1 << 20, "tb": 1 << 20, "ti": 1 << 20, "tib": 1 << 20,
	}}
)

// leastSize catches cores given for MHz, or GB for MB, on which nothing would fit.
const leastSize = 100

func amount(b *settings.Block, key string, u unit) int {
	text := strings.ToLower(b.String(key))
	if text == "" {
		return 0
	}
	if parts := quantity.FindStringSubmatch(text); parts != nil {
		number, _ := strconv.ParseFloat(parts[1], 64) // The pattern admits only numbers.
		if value := number * u.factors[parts[2]]; value >= leastSize && value <= math.MaxInt32 {
			return int(value)
		}
	}
	b.Reject(key, fmt.Sprintf("at least %d %s", leastSize, u.expected))
	return 0
}

func headroom(b *settings.Block) Headroom {
	text := b.String(keyHeadroom)
	if text == "" {
		return Headroom{}
	}
	if number, ok := strings.CutSuffix(text, "%"); ok {
		if percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64); err == nil && percent >= 0 && percent <= maxPercent {
			return Headroom{Percent: percent}
		}
	} else if nodes, err := strconv.Atoi(text); err == nil && nodes >= 0 && nodes <= maxHeadroom {
		return Headroom{Nodes: nodes}
	}
	b.Reject(keyHeadroom, "a number of nodes such as 2, or a percentage such as 10%")
	return Headroom{}
}
