//go:build integration

package examples

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	templateAction = regexp.MustCompile(`\{\{.*?\}\}`)
	portVariable   = regexp.MustCompile(`NOMAD_(?:ADDR|IP|PORT)_(\w+)`)
)

func parseJob(t *testing.T) *api.Job {
	t.Helper()
	if _, err := exec.LookPath("nomad"); err != nil {
		const advice = "nomad is not on PATH; get it with: micromamba create -p DIR -c conda-forge nomad=1.6.3"
		if os.Getenv("CI") != "" {
			t.Fatal(advice)
		}
		t.Skip(advice)
	}
	source, err := os.ReadFile(root + "examples/nomad-job/autoscaler.nomad.hcl")
	require.NoError(t, err)
	// Parsing needs no server. This one keeps a mistake away from a real cluster.
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "nomad", "job", "run", "-output", "-var", "project=acme", "-")
	cmd.Env = []string{"HOME=" + t.TempDir(), "NOMAD_ADDR=" + server.URL}
	cmd.Stdin, cmd.Stderr = bytes.NewReader(source), &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%s", &stderr)
	var parsed struct{ Job *api.Job }
	require.NoError(t, json.Unmarshal(output, &parsed))
	return parsed.Job
}

func TestIntegrationTheJobParsesAndSoDoItsTemplates(t *testing.T) {
	group := parseJob(t).TaskGroups[0]
	var ports []string
	for _, port := range group.Networks[0].DynamicPorts {
		ports = append(ports, port.Label)
	}

	var texts []string
	for _, template := range group.Tasks[0].Templates {
		text := *template.EmbeddedTmpl
		texts = append(texts, text)
		for _, variable := range portVariable.FindAllStringSubmatch(text, -1) {
			assert.Contains(t, ports, variable[1])
		}
		_, problems := hclsyntax.ParseConfig([]byte(templateAction.ReplaceAllString(text, "1")), *template.DestPath, hcl.InitialPos)
		assert.Empty(t, problems)
	}
	assert.Regexp(t, `project += "acme"`, strings.Join(texts, ""))
}
