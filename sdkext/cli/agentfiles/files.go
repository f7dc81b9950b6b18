// Package agentfiles reads configuration and policies as the agent does, into
// the agent's own types, and remembers the line of each key. The agent's
// loaders cannot be used: they forget the lines, and the one for policies
// links every cloud.
package agentfiles

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"
	"github.com/hashicorp/nomad-autoscaler/sdk/helper/file"
)

const (
	maxFileSize = 1 << 20
	// maxNesting keeps HCL's recursive parsers within their stack.
	maxNesting = 200
)

// Files is what has been read so far.
type Files struct {
	// Agent is nil until a file of agent configuration has been read.
	Agent    *Agent
	Policies []*Policy
	Findings Findings
	// Count is the number of files, and Broken the number that could not be decoded.
	Count, Broken int
	// brokenPolicies are those of the broken that are known to hold policies.
	brokenPolicies int

	seen map[string]bool
}

// AgentKnown reports whether Agent is all of the agent's configuration that was named.
func (f *Files) AgentKnown() bool { return f.Agent != nil && f.Broken == f.brokenPolicies }

// Read reads a file, or the files directly within a directory.
func (f *Files) Read(path string) {
	info, err := os.Stat(path)
	names := []string{path}
	if err == nil && info.IsDir() {
		if names, err = file.GetFileListFromDir(path, ".hcl", ".json"); err == nil && len(names) == 0 {
			f.Findings.Add(Warning, Position{File: path}, "it holds no .hcl or .json file, and the agent does not read subdirectories")
		}
	}
	if err != nil {
		f.unreadable(path, err)
		return
	}
	slices.Sort(names)
	for _, name := range names {
		if f.readBefore(name) {
			continue
		}
		if source, err := readFile(name); err != nil {
			f.unreadable(name, err)
		} else {
			f.Parse(name, source)
		}
	}
}

func (f *Files) readBefore(name string) bool {
	if absolute, err := filepath.Abs(name); err == nil {
		name = absolute
	}
	if f.seen == nil {
		f.seen = map[string]bool{}
	}
	before := f.seen[name]
	f.seen[name] = true
	return before
}

func readFile(name string) ([]byte, error) {
	if extension := strings.ToLower(filepath.Ext(name)); extension != ".hcl" && extension != ".json" {
		return nil, errors.New("the agent reads only files whose names end in .hcl or .json")
	}
	opened, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	source, err := io.ReadAll(io.LimitReader(opened, maxFileSize+1))
	if len(source) > maxFileSize {
		err = fmt.Errorf("it is larger than the limit of %d MiB", maxFileSize>>20)
	}
	return source, errors.Join(err, opened.Close())
}

func (f *Files) unreadable(path string, err error) {
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	f.Broken++
	f.Findings.Add(Error, Position{File: path}, "%v", err)
}

// Parse takes a file with a scaling block for policies, and any other for the agent's.
func (f *Files) Parse(name string, source []byte) {
	f.Count++
	if err := checkParsable(source); err != nil {
		f.unreadable(name, err)
		return
	}
	var parsed *hcl.File
	var diagnostics hcl.Diagnostics
	if strings.EqualFold(filepath.Ext(name), ".json") {
		parsed, diagnostics = json.Parse(source, name)
	} else {
		parsed, diagnostics = hclsyntax.ParseConfig(source, name, hcl.InitialPos)
	}
	// What follows the first syntax error is mostly its echo.
	if diagnostics.HasErrors() && f.failed(name, diagnostics[:1]) {
		return
	}

	switch root := (Block{Position: Position{File: name}, body: parsed.Body}); {
	case len(root.blocks("scaling", "name")) > 0:
		before := f.Broken
		f.addPolicies(root)
		f.brokenPolicies += f.Broken - before
	case !root.empty(): // A policy that is commented out is no agent.
		f.addAgent(root)
	}
}

func checkParsable(source []byte) error {
	depth := 0
	for _, c := range source {
		switch c {
		case 0:
			return errors.New("it is not UTF-8 text, which is all that the agent reads; save it as UTF-8")
		case '{', '[', '(':
			if depth++; depth > maxNesting {
				return fmt.Errorf("its brackets nest deeper than the limit of %d", maxNesting)
			}
		case '}', ']', ')':
			depth = max(0, depth-1)
		}
	}
	return nil
}

// failed notes the diagnostics, and reports whether the agent would refuse the file.
func (f *Files) failed(name string, diagnostics hcl.Diagnostics) bool {
	var last Position
	for _, d := range diagnostics {
		at := Position{File: name}
		if d.Subject != nil {
			at.Line = d.Subject.Start.Line
		}
		if at == last {
			continue
		}
		last = at
		switch d.Summary {
		case "Variables not allowed", "Function calls not allowed":
			f.Findings.Add(Error, at, `the agent allows no variables or functions; quote the value, and write "${" as "$${"`)
		case "Invalid JSON keyword": // Its detail repeats the word, which may be a secret without quotes.
			f.Findings.Add(Error, at, "%s: a string needs quotes", d.Summary)
		default:
			f.Findings.Add(Error, at, "%s: %.400s", d.Summary, strings.Join(strings.Fields(d.Detail), " "))
		}
	}
	if diagnostics.HasErrors() {
		f.Broken++
	}
	return diagnostics.HasErrors()
}
