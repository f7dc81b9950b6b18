package bundle

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/stretchr/testify/require"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/validate"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const (
	agentFile    = "agent.hcl"
	spotFile     = "policies/spot.hcl"
	standardFile = "policies/standard.hcl"
)

func TestMain(m *testing.M) {
	awstest.Isolate()
	m.Run()
}

// setup is the text of an agent's files, by name.
type setup map[string]string

func load(t testing.TB, dir string) setup {
	t.Helper()
	s := setup{}
	for _, pattern := range []string{agentFile, "policies/*.hcl"} {
		paths, err := filepath.Glob(filepath.Join(dir, pattern))
		require.NoError(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			name, err := filepath.Rel(dir, path)
			require.NoError(t, err)
			s[filepath.ToSlash(name)] = string(text)
		}
	}
	return s
}

func chain(t testing.TB) setup { return load(t, "testdata/chain") }

func (s setup) edit(t *testing.T, name, old, replacement string) setup {
	t.Helper()
	require.Contains(t, s[name], old)
	s[name] = strings.Replace(s[name], old, replacement, 1)
	return s
}

// enter writes the files into a new working directory, and gives the directories that hold some.
func (s setup) enter(t *testing.T) (paths []string) {
	t.Helper()
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("policies", 0o700))
	for name, text := range s {
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
	for _, dir := range []string{".", "policies"} {
		if found, _ := filepath.Glob(filepath.Join(dir, "*.*")); len(found) > 0 {
			paths = append(paths, dir)
		}
	}
	return paths
}

// validate gives the findings as printed. It is live if it is given a driver.
func (s setup) validate(t *testing.T, linked ...provider.Driver) []string {
	t.Helper()
	plugins := all()
	for _, driver := range linked {
		plugins = plugins.With(driver)
	}
	return printed(t, validate.Run(t.Context(), s.enter(t), plugins, len(linked) > 0))
}

func printed(t *testing.T, result validate.Result) []string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, result.Write(&out))
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	require.Len(t, lines, len(result.Findings)+1)
	return lines[:len(lines)-1]
}

// requireFindings takes the start of each line that is expected.
func requireFindings(t *testing.T, lines []string, starts ...string) {
	t.Helper()
	all := strings.Join(lines, "\n")
	require.Len(t, lines, len(starts), all)
	for i, start := range starts {
		require.True(t, strings.HasPrefix(lines[i], start), "expected %s\nin\n%s", start, all)
	}
}

func (s setup) withCRLF() setup {
	converted := setup{}
	for name, text := range s {
		converted[name] = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return converted
}

func (s setup) asJSON(t testing.TB) setup {
	t.Helper()
	converted := setup{}
	for name, text := range s {
		file, diagnostics := hclsyntax.ParseConfig([]byte(text), name, hcl.InitialPos)
		require.Empty(t, diagnostics)
		body, ok := file.Body.(*hclsyntax.Body)
		require.True(t, ok)
		encoded, err := json.MarshalIndent(objectOf(t, body), "", "  ")
		require.NoError(t, err)
		converted[strings.TrimSuffix(name, ".hcl")+".json"] = string(encoded)
	}
	return converted
}

func objectOf(t testing.TB, body *hclsyntax.Body) map[string]any {
	object := map[string]any{}
	for name, attribute := range body.Attributes {
		value, diagnostics := attribute.Expr.Value(nil)
		require.Empty(t, diagnostics)
		object[name] = ctyjson.SimpleJSONValue{Value: value}
	}
	for _, block := range body.Blocks {
		content := objectOf(t, block.Body)
		if len(block.Labels) == 0 {
			object[block.Type] = content
		} else {
			earlier, _ := object[block.Type].([]any)
			object[block.Type] = append(earlier, map[string]any{block.Labels[0]: content})
		}
	}
	return object
}
