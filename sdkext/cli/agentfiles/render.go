package agentfiles

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// alignedText keeps each piece of a template on the line that it was written on.
type alignedText struct {
	bytes.Buffer
	line int
}

// write makes up for lines that were left out, at the first place where a line
// break does no harm. A line of 0 is not known.
func (a *alignedText) write(line int, text string) {
	for piece := range strings.Lines(text) {
		if line > a.line && a.atLineStart() {
			a.WriteString(strings.Repeat("\n", line-a.line))
			a.line = line
		}
		a.WriteString(piece)
		if strings.HasSuffix(piece, "\n") {
			a.line, line = a.line+1, line+min(line, 1)
		}
	}
}

func (a *alignedText) atLineStart() bool {
	written := bytes.TrimRight(a.Bytes(), " \t")
	return len(written) == 0 || written[len(written)-1] == '\n'
}

// rendered is a template with a stand-in for each value that it prints.
type rendered struct {
	source []byte
	// gaps are the lines on which a directive stands alone, and so may print whole keys or blocks.
	gaps []int
	// uncertain is set if the directives decide more than values.
	uncertain bool
}

// renderer takes the first branch of each directive, once.
type renderer struct {
	rendered
	unknown *unknowns
	start   Position
	// breaks are the offsets of the template's line breaks.
	breaks []int
	text   alignedText
}

// maxDirectives keeps Go's recursive parser of templates within its stack.
const maxDirectives = 10_000

func (f *Files) render(t jobTemplate, start Position) (rendered, error) {
	if strings.Count(t.data.text, cmp.Or(t.left, "{{")) > maxDirectives {
		return rendered{}, errors.New("too many directives")
	}
	tree := parse.New("")
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(t.data.text, t.left, t.right, map[string]*parse.Tree{}); err != nil {
		return rendered{}, err
	}
	r := renderer{unknown: &f.unknown, start: start, text: alignedText{line: start.Line}}
	for offset, c := range []byte(t.data.text) {
		if c == '\n' {
			r.breaks = append(r.breaks, offset)
		}
	}
	r.list(tree.Root)
	r.placeStandIns()
	return r.rendered, nil
}

func (r *renderer) lineOf(node parse.Node) int {
	before, _ := slices.BinarySearch(r.breaks, int(node.Position()))
	return r.start.Line + before
}

func (r *renderer) list(list *parse.ListNode) {
	for _, node := range list.Nodes {
		switch node := node.(type) {
		case *parse.TextNode:
			r.text.write(r.lineOf(node), string(node.Text))
		case *parse.ActionNode:
			if len(node.Pipe.Decl) == 0 {
				r.text.write(r.lineOf(node), r.unknown.standIn())
			}
		case *parse.TemplateNode:
			r.text.write(r.lineOf(node), r.unknown.standIn())
		case *parse.IfNode:
			r.branch(&node.BranchNode)
		case *parse.WithNode:
			r.branch(&node.BranchNode)
		case *parse.RangeNode:
			r.branch(&node.BranchNode)
		}
	}
}

func (r *renderer) branch(branch *parse.BranchNode) {
	line := r.lineOf(branch)
	hasLines := func(node parse.Node) bool { return r.lineOf(node) > line || isTextOfLines(node) }
	if !slices.ContainsFunc(branch.List.Nodes, hasLines) {
		r.text.write(line, r.unknown.standIn())
		return
	}
	r.uncertain = true
	r.list(branch.List)
	// A with or a range is there for its values. An if decides whether the lines count at all.
	if branch.NodeType == parse.NodeIf || branch.ElseList != nil {
		r.unknown.note(Position{r.start.File, line})
		r.unknown.doubt(r.start.File, line, r.text.line)
	}
}

func isTextOfLines(node parse.Node) bool {
	text, ok := node.(*parse.TextNode)
	return ok && bytes.Contains(text.Text, []byte("\n"))
}

var onlyStandIns = regexp.MustCompile(`^(\s*` + standInForm + `)+\s*$`)

// placeStandIns makes a string of each that stands for a bare value, and leaves out those that stand for lines.
func (r *renderer) placeStandIns() {
	text := r.text.Bytes()
	tokens, _ := hclsyntax.LexConfig(text, r.start.File, hcl.Pos{Line: r.start.Line, Column: 1}) // The parser reports the same.
	lines, copied := bytes.Split(text, []byte("\n")), 0
	for _, token := range tokens {
		if token.Type == hclsyntax.TokenComment || !standIns.Match(token.Bytes) {
			continue
		}
		at := positionOf(token.Range)
		r.unknown.note(at)
		if token.Type != hclsyntax.TokenIdent {
			continue
		}
		r.source, copied = append(r.source, text[copied:token.Range.Start.Byte]...), token.Range.End.Byte
		if onlyStandIns.Match(lines[at.Line-r.start.Line]) {
			r.gaps, r.uncertain = append(r.gaps, at.Line), true
		} else {
			r.source = append(r.source, `"`+string(token.Bytes)+`"`...)
		}
	}
	r.source = append(r.source, text[copied:]...)
}
