package examples

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/bundle"
	demandquery "github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/strategy"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/telemetry"
)

// documentedKeys gives the first column of the tables under the headings.
func documentedKeys(t *testing.T, headings ...string) (keys []string) {
	page := string(readFile(t, root+"docs/configuration.md"))
	for _, heading := range headings {
		_, section, found := strings.Cut(page, "## "+heading+"\n")
		require.True(t, found, heading)
		section, _, _ = strings.Cut(section, "\n##")
		for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]*) \\|").FindAllStringSubmatch(section, -1) {
			keys = append(keys, strings.Split(strings.ReplaceAll(row[1], "`", ""), ", ")...)
		}
	}
	return keys
}

func TestTheReferenceHasEveryKeyAndNoOther(t *testing.T) {
	block, poolLine := target.Keys()
	assert.ElementsMatch(t, block, documentedKeys(t, "Target block", "Nodes and drains"))
	assert.ElementsMatch(t, poolLine, documentedKeys(t, "Pools"))
	assert.ElementsMatch(t, strategy.Keys, documentedKeys(t, "Strategy block"))
	assert.ElementsMatch(t, demandquery.Keys(), documentedKeys(t, "Demand query"))
	assert.ElementsMatch(t, slices.Concat(ledger.Keys(), telemetry.Keys()), documentedKeys(t, "Agent's plugin block"))

	byCloud := map[string][]string{}
	for _, driver := range bundle.Strategy().Plugins.Targets {
		cloud := strings.ToUpper(driver.Name[:3])
		byCloud[cloud] = slices.Concat(byCloud[cloud], driver.AgentKeys, driver.PoolKeys)
	}
	require.Len(t, byCloud, 2)
	for cloud, keys := range byCloud {
		assert.ElementsMatch(t, slices.Compact(slices.Sorted(slices.Values(keys))), documentedKeys(t, cloud))
	}
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	link, heading, dropped := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	require.NoError(t, filepath.WalkDir(root, func(page string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(page) != ".md" {
			return err
		}
		for _, to := range link.FindAllStringSubmatch(string(readFile(t, page)), -1) {
			file := filepath.Join(filepath.Dir(page), to[1])
			if to[1] == "" {
				file = page
			}
			if _, err := os.Stat(file); !assert.NoError(t, err, page) || to[2] == "" {
				continue
			}
			var anchors []string
			for _, h := range heading.FindAllStringSubmatch(string(readFile(t, file)), -1) {
				anchors = append(anchors, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-"))
			}
			assert.True(t, slices.Contains(anchors, to[2]), "%s links to %s", page, to[0])
		}
		return nil
	}))
}
