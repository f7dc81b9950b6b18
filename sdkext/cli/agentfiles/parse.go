package agentfiles

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"
)

// document is a file, or a template of a job as the agent would find it.
type document struct {
	// Position is that of its first line.
	Position
	source []byte
	isJSON bool
}

func (d document) start() hcl.Pos { return hcl.Pos{Line: d.Line, Column: 1} }

func (d document) rangeAt(offset int) hcl.Range {
	return hcl.Range{Filename: d.File, Start: hcl.Pos{Line: d.Line + bytes.Count(d.source[:offset], []byte("\n")), Byte: offset}}
}

// parse gives at most one mistake, since what follows the first is mostly its
// echo. With cost set the document is safe to parse, but not to evaluate.
func (d document) parse() (root Block, mistake, cost hcl.Diagnostics) {
	var file *hcl.File
	if d.isJSON {
		var source []byte
		if source, mistake = boundJSON(d); mistake == nil {
			file, mistake = json.ParseWithStartPos(source, d.File, d.start())
		}
	} else {
		tokens, _ := hclsyntax.LexConfig(d.source, d.File, d.start()) // The parser reports the same.
		if mistake, cost = checkDepth(tokens), checkCost(tokens); mistake == nil {
			file, mistake = hclsyntax.ParseConfig(d.source, d.File, d.start())
		}
	}
	if mistake.HasErrors() {
		return Block{}, d.withCause(mistake[:1]), nil
	}
	return Block{Position: Position{File: d.File}, body: file.Body}, nil, cost
}

var spaceAfterHeredoc = regexp.MustCompile(`(?m)=[ \t]*<<-?\w+[ \t]+\r?$`)

// withCause rewords a mistake that an editor made and does not show.
func (d document) withCause(mistake hcl.Diagnostics) hcl.Diagnostics {
	if mistake[0].Subject == nil {
		return mistake
	}
	at := *mistake[0].Subject
	if opener := spaceAfterHeredoc.FindIndex(d.source); opener != nil && d.rangeAt(opener[0]).Start.Line <= at.Start.Line {
		return refuse(d.rangeAt(opener[0]), "Space after the start of a heredoc", "its line must end straight after the name")
	}
	switch c, _ := utf8.DecodeRune(d.source[min(at.Start.Byte, len(d.source)):]); {
	case bytes.IndexByte(d.source, 0) >= 0:
		return refuse(at, "Not UTF-8", "it holds NUL bytes, as UTF-16 does; save it as UTF-8")
	case c == '\ufeff':
		return refuse(at, "A byte order mark", "the agent takes one only at the start of an .hcl file; save it without")
	case c == '\r' && !bytes.Contains(d.source, []byte("\n")):
		return refuse(at, "Lines end in CR alone", "the agent needs LF or CRLF")
	case c >= utf8.RuneSelf && c != utf8.RuneError:
		mistake[0].Summary += fmt.Sprintf(" (%U)", c)
	}
	return mistake
}

// Parse takes a file of policies, the agent's configuration, or a Nomad job that holds these.
func (f *Files) Parse(name string, source []byte) {
	f.Count++
	root, mistake, cost := document{Position{name, 1}, source, hasExtension(name, ".json")}.parse()
	switch {
	case mistake == nil && isJob(root):
		f.addJob(root)
	case f.failed(name, append(mistake, cost...)):
		f.agentUnread = true
	case !agentReads(name):
		f.unreadable(name, fmt.Errorf("it holds no job block, and %s", wrongExtension))
	default:
		f.add(root)
	}
}

// add takes what has a scaling block for policies, and anything else for the agent's.
func (f *Files) add(root Block) {
	f.documents++
	switch scaling := root.hasBlock("scaling"); {
	case scaling && slices.ContainsFunc([]string{"nomad", "apm", "target", "strategy"}, root.hasBlock):
		f.unreadable(root.File, errors.New("it holds both policies and the agent's configuration; the agent needs them in separate files"))
	case scaling:
		f.addPolicies(root)
	case isBarePolicy(root):
		f.Broken++
		f.Findings.AddForKey(Error, firstOfPolicy(root), `this is a policy, and it must stand in a scaling "NAME" { ... } block`)
	case !root.empty(): // A policy that is commented out is no agent.
		f.addAgent(root)
	}
}

// isBarePolicy knows the form that a policy has inside a Nomad job, and had in files for the first agents.
func isBarePolicy(root Block) bool {
	return root.Has("max") || root.hasBlock("check") ||
		slices.ContainsFunc(root.blocks("policy"), func(b Block) bool { return b.hasBlock("check") || b.hasBlock("target") })
}

func firstOfPolicy(root Block) Position {
	places := []Position{root.Locate("enabled"), root.Locate("min"), root.Locate("max")}
	for _, b := range append(root.blocks("policy"), root.blocks("check", "name")...) {
		places = append(places, b.Position)
	}
	first := root.Position
	for _, at := range places {
		if first.Line == 0 || at.Line != 0 && at.Line < first.Line {
			first = at
		}
	}
	return first
}

// failed notes the diagnostics, and reports whether the agent would refuse the file.
func (f *Files) failed(name string, diagnostics hcl.Diagnostics) bool {
	var last Position
	for _, d := range diagnostics {
		at := Position{File: name}
		if d.Subject != nil {
			at.Line = d.Subject.Start.Line
		}
		if at == last || d.Summary == "Unsuitable value type" && f.unknown.values[at] {
			continue
		}
		last = at
		switch d.Summary {
		case "Variables not allowed", "Function calls not allowed":
			f.Findings.Add(Error, at, `the agent allows no variables or functions; quote the value, and write "${" as "$${"`)
		case "Invalid JSON keyword": // Its detail repeats the word, which may be a secret without quotes.
			f.Findings.Add(Error, at, "%s: a string needs quotes", d.Summary)
		default:
			f.Findings.AddForKey(Error, at, "%s: %.400s", d.Summary, strings.Join(strings.Fields(d.Detail), " "))
		}
	}
	if last != (Position{}) {
		f.Broken++
	}
	return last != Position{}
}
