package bundle

import (
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2/hclsimple"
	"github.com/hashicorp/nomad-autoscaler/agent/config"
	"github.com/stretchr/testify/assert"
)

func TestWhatWouldOverflowOrNeverEndIsRefused(t *testing.T) {
	const (
		n    = 1000
		deep = "a.hcl:1: error: Nested too deeply"
		loop = "a.hcl:1: error: A for expression"
	)
	repeat := func(text string) string { return strings.Repeat(text, n) }
	for text, want := range map[string]string{
		"log_level = " + repeat(`["]", `):                   deep,
		"log_level = " + repeat("( /* ) */ "):               deep,
		"log_level = " + repeat("-") + "1":                  deep,
		"log_level = " + repeat("true ? 1 : ") + "1":        deep,
		"log_level = 1" + repeat(" + 1"):                    deep,
		"log_level = []" + repeat("[*]"):                    deep,
		"log_level = " + repeat(`"${`):                      deep,
		`log_level = "` + repeat("%{ if true }") + `"`:      deep,
		"log_level = (" + repeat("!\n"):                     "a.hcl:200: error: Nested too deeply",
		"log_level = { for a in " + repeat("!\n"):           "a.hcl:200: error: Nested too deeply",
		"log_level = [ /* */ for a in [1] : a]":             loop,
		`log_level = "%{ for a in [1] }${a}%{ endfor }"`:    loop,
		"log_level = 1e999999999":                           "a.hcl:1: error: Number out of range",
		`{"log_level": 1e999999999}`:                        "a.json:1: error: Number out of range",
		`{"a": ` + repeat(`["]", `):                         "a.json:1: error: Nested too deeply",
		`{"a": yes, "b": ` + strings.Repeat("[", 1<<20-100): "a.json:1: error: Invalid JSON keyword",
	} {
		name, _, _ := strings.Cut(want, ":")
		requireFindings(t, setup{name: text}.validate(t), want)
	}
}

func TestWhatOnlyLooksDeepIsRead(t *testing.T) {
	brackets := strings.Repeat("([{", 300)
	text := "# " + brackets + " [for a in b]\nlog_level = \"" + brackets + "\"\n" +
		"apm \"a\" {\ndriver = \"a\"\nconfig = {\nfor_all = 1\n" + strings.Repeat("k = -1 # -\n", 300) + "}\n}\n"
	requireFindings(t, setup{"a.hcl": text}.validate(t))
}

func TestFilesAsEditorsSaveThemFareAsWithTheAgent(t *testing.T) {
	const native, json = "nomad {\n  region = \"a\"\n}\n", "{\n  \"nomad\": {\"region\": \"a\"}\n}\n"
	for _, test := range []struct{ name, text, cause string }{
		{"a.hcl", "\ufeff" + strings.ReplaceAll(native, "\n", "\r\n"), ""},
		{"a.hcl", strings.TrimSpace(native), ""},
		{"a.hcl", native + "# no last newline, and a \x00", ""},
		{"a.json", strings.ReplaceAll(json, "\n", "\r\n"), ""},
		{"a.json", strings.TrimSpace(json), ""},
		{"a.json", "\ufeff" + json, "A byte order mark"},
		{"a.hcl", "\ufeff" + native + "\ufeff" + "http {}\n", "A byte order mark"},
		{"a.hcl", strings.ReplaceAll(native, "\n", "\r"), "Lines end in CR alone"},
		{"a.hcl", "log_level = <<EOT \n$\nEOT\n", "a.hcl:1: error: Space after the start of a heredoc"},
		{"a.hcl", strings.ReplaceAll(native, "  ", "\u00a0"), "(U+00A0)"},
		{"a.hcl", strings.Join(strings.Split(native, ""), "\x00"), "Not UTF-8"},
		{"a.hcl", strings.Replace(native, `"a"`, "\"Z\xfcrich\"", 1), "UTF-8"},
	} {
		refused := hclsimple.Decode(test.name, []byte(test.text), nil, &config.Agent{}) != nil
		assert.Equal(t, test.cause != "", refused, "the agent, on %q", test.text)
		if found := (setup{test.name: test.text}).validate(t); !refused {
			assert.Empty(t, found, "%q", test.text)
		} else if assert.Len(t, found, 1, "%q", test.text) {
			assert.Contains(t, found[0], test.cause)
		}
	}
}
