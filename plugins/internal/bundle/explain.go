package bundle

import (
	"regexp"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// AWS writes its codes in PascalCase, and Google in UPPER_SNAKE or lowerCamel.
var (
	soundsLikeGoogle = regexp.MustCompile(`googleapi|projects/|\bInstance '[^']+' \w+ failed|^([A-Z]+(_[A-Z]+)+|[a-z]+([A-Z][a-z]+)*)(:|\n)`)
	soundsLikeAWS    = regexp.MustCompile(`\b([A-Z][a-z]+[A-Z]\w+|EC2|AWS|Amazon|Availability Zone)\b|arn:aws|^[A-Z][a-z]+\n`)
)

// explainAny tries each cloud's table. Both have general forms that would
// misread the other's errors, so the likelier author goes first.
func explainAny(code, message string) refusal.Explanation {
	first, second := gce.Driver.Explain, catalog.ASGDriver(regionFromEnvironment).Explain
	text := message
	if code != "" {
		text = code + "\n" + message
	}
	if !soundsLikeGoogle.MatchString(text) && soundsLikeAWS.MatchString(text) {
		first, second = second, first
	}
	if found := first(code, message); found.Class != refusal.Unknown {
		return found
	}
	return second(code, message)
}
