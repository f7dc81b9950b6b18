package target

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

func TestTheReferenceGivesTheRealDefaults(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "## Target block")
	section, _, _ = strings.Cut(section, "\n##")
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\| `([^`]+)` \\|").FindAllStringSubmatch(section, -1) {
		documented[row[1]] = row[2]
	}
	assert.Len(t, documented, len(groupKeys)-2, "all but the name and node_join_timeout")
	assert.Equal(t, parseGroupKeys(settings.New(nil)), parseGroupKeys(settings.New(documented)))
}
