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

	"github.com/hashicorp/nomad-autoscaler/sdk/helper/file"
)

const (
	maxFileSize = 1 << 20
	// jobExtension is the only one that the agent itself does not read.
	jobExtension = ".nomad"

	wrongExtension = "the agent reads only files whose names end in .hcl or .json"
)

// Files is what has been read so far.
type Files struct {
	// Agent is nil until a file of agent configuration has been read.
	Agent    *Agent
	Policies []*Policy
	Findings Findings
	// Count is the number of files, and Broken the number that could not be decoded.
	Count, Broken int
	// agentUnread is set if some of the agent's configuration may be among
	// what was not read, and policiesUnread if some policy may.
	agentUnread, policiesUnread bool

	// documents counts files and templates alike.
	documents int
	seen      map[string]bool
	unknown   unknowns
}

// AgentKnown reports whether Agent is all of the agent's configuration that was named.
func (f *Files) AgentKnown() bool { return f.Agent != nil && !f.agentUnread }

// AllRead reports whether nothing that was named is broken or left to a template's directives.
func (f *Files) AllRead() bool { return f.Broken == 0 && !f.agentUnread && !f.policiesUnread }

// Read reads a file, or the files directly within a directory.
func (f *Files) Read(path string) {
	info, err := os.Stat(path)
	names := []string{path}
	if err == nil && info.IsDir() {
		if names, err = file.GetFileListFromDir(path, ".hcl", ".json", jobExtension); err == nil && len(names) == 0 {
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

func hasExtension(name, extension string) bool {
	return strings.EqualFold(filepath.Ext(name), extension)
}

func agentReads(name string) bool { return hasExtension(name, ".hcl") || hasExtension(name, ".json") }

func readFile(name string) ([]byte, error) {
	if !agentReads(name) && !hasExtension(name, jobExtension) {
		return nil, errors.New(wrongExtension + "; a Nomad job may also end in " + jobExtension)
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
	f.agentUnread = true
	f.Findings.Add(Error, Position{File: path}, "%v", err)
}
