package agentfiles

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// maxDepth keeps HCL's recursive parsers within their stack. A stack that
// overflows ends the process, and cannot be recovered from.
const maxDepth = 200

func refuse(at hcl.Range, summary, format string, args ...any) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Subject: &at, Summary: summary, Detail: fmt.Sprintf(format, args...)}}
}

func tooDeep(at hcl.Range) hcl.Diagnostics {
	return refuse(at, "Nested too deeply", "blocks, brackets and operators may nest %d deep", maxDepth)
}

func outOfRange(at hcl.Range) hcl.Diagnostics {
	return refuse(at, "Number out of range", "its exponent may have three digits; quote it if it is a name")
}

var closerOf = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace: hclsyntax.TokenCBrace, hclsyntax.TokenOBrack: hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen: hclsyntax.TokenCParen, hclsyntax.TokenOQuote: hclsyntax.TokenCQuote,
	hclsyntax.TokenOHeredoc:       hclsyntax.TokenCHeredoc,
	hclsyntax.TokenTemplateInterp: hclsyntax.TokenTemplateSeqEnd, hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// operators each put what is beside them one level down in the syntax tree.
var operators = []hclsyntax.TokenType{
	hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
	hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
	hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenBang,
	hclsyntax.TokenQuestion, hclsyntax.TokenDot,
}

// level is a bracket, a string or a directive that is open.
type level struct {
	closer hclsyntax.TokenType
	// base is the depth at which each of its items starts, and after the depth once it has closed.
	base, after int
	// byLine is set if a line ends an item, as in a block.
	byLine bool
}

// checkDepth bounds the depth of the tree that the parser would build.
func checkDepth(tokens hclsyntax.Tokens) hcl.Diagnostics {
	open, depth := []level{{closer: hclsyntax.TokenNil, byLine: true}}, 0
	for i, token := range tokens {
		_, opens := closerOf[token.Type]
		switch inner := open[len(open)-1]; {
		case opens:
			open = append(open, opened(tokens[i:], inner, depth))
			depth++
		case token.Type == inner.closer:
			open, depth = open[:len(open)-1], inner.after
		case token.Type == hclsyntax.TokenComma, inner.byLine && bytes.HasSuffix(token.Bytes, []byte("\n")):
			depth = inner.base
		case slices.Contains(operators, token.Type):
			depth++
		}
		if depth > maxDepth {
			return tooDeep(token.Range)
		}
	}
	return nil
}

func opened(tokens hclsyntax.Tokens, inner level, depth int) level {
	opener, keyword := tokens[0].Type, keywordAfter(tokens)
	l := level{closer: closerOf[opener], base: depth + 1, after: depth, byLine: opener == hclsyntax.TokenOBrace && keyword != "for"}
	switch {
	case opener == hclsyntax.TokenOBrack, opener == hclsyntax.TokenTemplateControl && (keyword == "if" || keyword == "for"):
		l.after++ // An index wraps what is before it, and a directive what follows.
	case opener == hclsyntax.TokenTemplateControl && (keyword == "endif" || keyword == "endfor"):
		l.after = max(inner.base, depth-1)
	}
	return l
}

// keywordAfter gives the word that follows an opening token, unless it is a key.
func keywordAfter(tokens hclsyntax.Tokens) string {
	for i := 1; i+1 < len(tokens); i++ {
		switch tokens[i].Type {
		case hclsyntax.TokenNewline, hclsyntax.TokenComment:
			continue
		case hclsyntax.TokenIdent:
			if tokens[i+1].Type != hclsyntax.TokenEqual {
				return string(tokens[i].Bytes)
			}
		}
		break
	}
	return ""
}

// hugeNumber takes minutes to write out, as a plugin's keys must be.
var hugeNumber = regexp.MustCompile(`^-?[\d.]+[eE][-+]?0*[1-9]\d{3}`)

// checkCost refuses what could take for ever to evaluate. A few nested loops are enough.
func checkCost(tokens hclsyntax.Tokens) hcl.Diagnostics {
	for i, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenTemplateControl:
			if keywordAfter(tokens[i:]) == "for" {
				return refuse(token.Range, "A for expression", "it is not evaluated here, since it may never end; write its values out")
			}
		case hclsyntax.TokenNumberLit:
			if hugeNumber.Match(token.Bytes) {
				return outOfRange(token.Range)
			}
		}
	}
	return nil
}

// afterMistake is enough of a file for HCL to word a mistake, and too little to nest deeply.
const afterMistake = 1000

// boundJSON gives as much of the source as is safe to parse: HCL's parser for
// JSON goes on past a mistake, and does not export its lexer.
func boundJSON(d document) ([]byte, hcl.Diagnostics) {
	decoder := json.NewDecoder(bytes.NewReader(d.source))
	decoder.UseNumber()
	for depth := 0; ; {
		token, err := decoder.Token()
		if err != nil { // The end of the file is an error too.
			return d.source[:min(len(d.source), int(decoder.InputOffset())+afterMistake)], nil
		}
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		number, _ := token.(json.Number)
		switch {
		case depth > maxDepth:
			return nil, tooDeep(d.rangeAt(int(decoder.InputOffset())))
		case hugeNumber.MatchString(number.String()):
			return nil, outOfRange(d.rangeAt(int(decoder.InputOffset())))
		}
	}
}
