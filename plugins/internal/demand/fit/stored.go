package fit

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"strings"
)

const (
	longestPlainValue = 80
	mostDigestedParts = 32
)

var (
	secretName    = regexp.MustCompile(`(?i)secret|token|passw|pwd|credential|key|auth|private|pin\b`)
	versionNumber = regexp.MustCompile(`^v?\d{1,5}(\.\d{1,4}){0,3}(-(alpha|beta|rc|dev)\.?\d{0,3})?$`)
)

// MarshalJSON replaces what an operator may have put on a node with digests.
// Those still answer =, != and set_contains, which are most constraints.
func (s Shape) MarshalJSON() ([]byte, error) {
	type fields Shape
	stored, hidden := fields(s), map[string][]string{}
	stored.Values = make(map[string][]string, len(s.Values))
	for name, texts := range s.Values {
		if isPublic(name, texts) {
			stored.Values[name] = texts
			continue
		}
		hidden[name] = digests(texts)
	}
	stored.Digests = union(s.Digests, hidden)
	return json.Marshal(stored)
}

// isPublic trusts what Nomad fingerprints. Node meta and a GCE machine's
// metadata can be anything, so of those only small numbers are kept.
func isPublic(name string, texts []string) bool {
	free := strings.HasPrefix(name, "meta.") || strings.HasPrefix(name, "attr.platform.gce.attr.")
	for _, text := range texts {
		if len(text) > longestPlainValue || secretName.MatchString(name) || free && !versionNumber.MatchString(text) {
			return false
		}
	}
	return true
}

func digests(texts []string) []string {
	all := make([]string, len(texts))
	for i, text := range texts {
		if strings.Count(text, ",") >= mostDigestedParts {
			return []string{}
		}
		all[i] = digest(text)
	}
	return sortedSet(all)
}

// digest keeps 16 bits of each part of a list: enough to tell one label from
// another, and far too few to confirm a guess at a secret.
func digest(text string) string {
	all := parts(text)
	for i, part := range all {
		sum := sha256.Sum256([]byte(part))
		all[i] = hex.EncodeToString(sum[:2])
	}
	return strings.Join(all, ",")
}
