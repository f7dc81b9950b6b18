package agentfiles

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// A job is written in HCL, or in the JSON of Nomad's API.
func isJob(root Block) bool { return root.hasBlock("job") || len(root.blocks("Job")) > 0 }

func within(parents []Block, kind string, labels ...string) []Block {
	var found []Block
	for _, parent := range parents {
		found = append(found, parent.blocks(kind, labels...)...)
	}
	return found
}

func tasksOf(root Block) []Block {
	jobs := root.blocks("job", "name")
	return slices.Concat(
		within(append(within(jobs, "group", "name"), jobs...), "task", "name"),
		within(within(root.blocks("Job"), "TaskGroups"), "Tasks"),
	)
}

// jobTemplate is a template block of a task.
type jobTemplate struct {
	Block
	destination, left, right string
	// data is nil unless the template's text stands in the job.
	data *jobString
}

// jobString is a string of the job, with a stand-in for each of the job's own variables.
type jobString struct {
	text string
	// line is that of the text's first, or 0 unless the two keep in step, as in a heredoc.
	line int
}

// autoscalers tells the agent's files from a sidecar's, in either syntax.
var autoscalers = regexp.MustCompile(`(?ms)^\s*scaling\s+"|^\s*(apm|target|strategy)\s+".*\bdriver\s*=|` +
	`"scaling"\s*:.*"policy"|"(apm|target|strategy)"\s*:.*"driver"`)

func (t jobTemplate) isAutoscalers() bool {
	return t.data != nil && autoscalers.MatchString(t.data.text)
}

func (f *Files) addJob(root Block) {
	found := false
	for _, task := range tasksOf(root) {
		templates := f.templatesOf(task)
		if !f.runsAgent(task) && !slices.ContainsFunc(templates, jobTemplate.isAutoscalers) {
			continue
		}
		for _, t := range templates {
			if t.isAutoscalers() || hasExtension(t.destination, ".hcl") {
				found = true
				f.addTemplate(t)
			}
		}
		f.checkChangeModes(templates)
		for _, dynamic := range task.blocks("dynamic", "name") {
			found = true
			f.notRead(dynamic.Position, "the blocks that this one makes")
		}
	}
	if !found {
		f.Findings.Add(Unchecked, root.Position, "the job: none of its templates holds the agent's configuration or a policy")
	}
}

func (f *Files) runsAgent(task Block) bool {
	return slices.ContainsFunc(append(task.blocks("config"), task.blocks("Config")...), func(config Block) bool {
		return strings.Contains(f.jobText(config, "command")+f.jobText(config, "image"), "nomad-autoscaler")
	})
}

func (f *Files) templatesOf(task Block) []jobTemplate {
	var templates []jobTemplate
	for _, b := range append(task.blocks("template"), task.blocks("Templates")...) {
		templates = append(templates, jobTemplate{
			Block: b, destination: f.jobText(b, "destination", "DestPath"), data: f.jobString(b, "data", "EmbeddedTmpl"),
			left: f.jobText(b, "left_delimiter", "LeftDelim"), right: f.jobText(b, "right_delimiter", "RightDelim"),
		})
	}
	return templates
}

func (f *Files) jobText(b Block, keys ...string) string {
	if s := f.jobString(b, keys...); s != nil {
		return s.text
	}
	return ""
}

// jobString evaluates nothing, since a job may call functions and loop.
func (f *Files) jobString(b Block, keys ...string) *jobString {
	i := slices.IndexFunc(keys, b.Has)
	if i < 0 {
		return nil
	}
	switch expression := b.attribute(keys[i]).Expr.(type) {
	case *hclsyntax.TemplateExpr:
		return f.joinParts(expression)
	case hclsyntax.Expression:
		return nil
	}
	if text, _ := b.text(keys[i]); text != "" {
		return &jobString{text: text}
	}
	return nil
}

func (f *Files) joinParts(template *hclsyntax.TemplateExpr) *jobString {
	s := &jobString{}
	if whole := template.Range(); whole.End.Line > whole.Start.Line && len(template.Parts) > 0 {
		s.line = template.Parts[0].Range().Start.Line
	}
	text := alignedText{line: s.line}
	for _, part := range template.Parts {
		if literal, ok := part.(*hclsyntax.LiteralValueExpr); ok && literal.Val.Type() == cty.String {
			text.write(part.Range().Start.Line*min(s.line, 1), literal.Val.AsString())
		} else {
			text.write(0, f.unknown.standIn())
		}
	}
	s.text = text.String()
	return s
}

// notRead notes a part of a job that could hold anything.
func (f *Files) notRead(at Position, what string) {
	f.agentUnread, f.policiesUnread = true, true
	f.Findings.Add(Unchecked, at, "%s", what)
}

func (f *Files) addTemplate(t jobTemplate) {
	switch {
	case t.data == nil:
		f.notRead(t.Position, "this template, whose text is not in the job; validate its file too")
		return
	case !agentReads(t.destination) && t.destination != "" && !IsTemplated(t.destination):
		f.Findings.Add(Error, t.Locate("destination"), "%s", wrongExtension)
	}
	d := document{Position: Position{t.File, t.data.line}, isJSON: hasExtension(t.destination, ".json")}
	if d.Line == 0 {
		d.Position = Position{fmt.Sprintf("%s (%s)", t.File, standIns.ReplaceAllString(t.destination, "*")), 1}
	}
	r, err := f.render(t, d.Position)
	if err != nil {
		f.notRead(t.Position, "this template, whose directives cannot be parsed")
		return
	}
	d.source = r.source

	root, mistake, cost := d.parse()
	switch {
	case mistake != nil && (r.uncertain || f.unknown.values[subjectOf(mistake)]):
		f.notRead(t.Position, "this template, whose syntax depends on its directives")
	case f.failed(d.File, append(mistake, cost...)):
		f.agentUnread = true
	default:
		f.noteGaps(root, d, r.gaps)
		f.add(root)
		if f.Agent != nil && !root.hasBlock("scaling") {
			f.Agent.Job = t.Position
		}
	}
}

func subjectOf(mistake hcl.Diagnostics) Position {
	if mistake[0].Subject == nil {
		return Position{}
	}
	return positionOf(*mistake[0].Subject)
}

// noteGaps puts in doubt each block to which a directive may add keys or blocks.
func (f *Files) noteGaps(root Block, d document, gaps []int) {
	if len(gaps) == 0 {
		return
	}
	f.policiesUnread, f.agentUnread = true, f.agentUnread || !root.hasBlock("scaling")
	body, native := root.body.(*hclsyntax.Body)
	if !native {
		f.unknown.doubt(d.File, d.Line, d.rangeAt(len(d.source)).Start.Line)
		return
	}
	for _, block := range body.Blocks {
		first, last := block.Range().Start.Line, block.Range().End.Line
		if slices.ContainsFunc(gaps, func(line int) bool { return first <= line && line <= last }) {
			f.unknown.doubt(d.File, first, last)
		}
	}
}
