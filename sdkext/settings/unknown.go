package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// Warning is a key that has no effect.
type Warning struct {
	Key     string
	Message string
	// Harmless is set if the key is no mistake, and so fails no validation.
	Harmless bool
}

// Unknown warns of each key that is not among the known ones, in order.
func Unknown(config map[string]string, known []string) []Warning {
	var warnings []Warning
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if !slices.Contains(known, key) {
			warnings = append(warnings, Warning{
				Key:     key,
				Message: fmt.Sprintf("unknown key %.80q; the nearest known one is %q", key, Nearest(key, known)),
			})
		}
	}
	return warnings
}

// Nearest gives the candidate that is spelt most like the word, or "" if there
// are none.
func Nearest(word string, candidates []string) string {
	word = strings.ToLower(fmt.Sprintf("%.80s", word))
	nearest, best := "", -1.0
	for _, candidate := range candidates {
		if score := levenshtein.Match(word, strings.ToLower(candidate), nil); score > best {
			nearest, best = candidate, score
		}
	}
	return nearest
}
