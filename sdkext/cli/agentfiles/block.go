package agentfiles

import (
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Block finds lines within a block, in either syntax. Its methods pass over
// diagnostics, which decoding the whole file has already given.
type Block struct {
	Position
	body hcl.Body
}

// Locate gives the place of a key, or else that of the block.
func (b Block) Locate(key string) Position {
	if attribute := b.attribute(key); attribute != nil {
		return positionOf(attribute.NameRange)
	}
	return b.Position
}

// Has reports whether the block sets the key.
func (b Block) Has(key string) bool { return b.attribute(key) != nil }

func (b Block) attribute(key string) *hcl.Attribute {
	content, _, _ := b.body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: key}}})
	return content.Attributes[key]
}

func (b Block) empty() bool {
	attributes, diagnostics := b.body.JustAttributes()
	return len(attributes) == 0 && !diagnostics.HasErrors()
}

// blocks gives the nested blocks of a type, in the order in which they are decoded.
func (b Block) blocks(kind string, labels ...string) []Block {
	content, _, _ := b.body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: kind, LabelNames: labels}}})
	var found []Block
	for _, nested := range content.Blocks {
		found = append(found, Block{positionOf(nested.DefRange), nested.Body})
	}
	return found
}

// hasBlock reports whether a block of the type is there, with a name or without.
func (b Block) hasBlock(kind string) bool { return len(b.blocks(kind))+len(b.blocks(kind, "name")) > 0 }

// text gives a key's value as the agent would put it in a string.
func (b Block) text(key string) (string, bool) {
	attribute := b.attribute(key)
	if attribute == nil {
		return "", false
	}
	value, diagnostics := attribute.Expr.Value(nil)
	if diagnostics.HasErrors() {
		return "", false
	}
	if value, err := convert.Convert(value, cty.String); err == nil && value.IsKnown() && !value.IsNull() {
		return value.AsString(), true
	}
	return "", false
}

func (b Block) templated(key string) bool {
	text, _ := b.text(key)
	return IsTemplated(text)
}

func positionOf(r hcl.Range) Position { return Position{r.Filename, r.Start.Line} }

// Keys is the flat map that a plugin is given, and where it was written.
type Keys struct {
	Position
	Values map[string]string
	lines  map[string]Position
}

// Locate gives the place of a key, or else that of the block.
func (k Keys) Locate(key string) Position {
	if at, ok := k.lines[key]; ok {
		return at
	}
	return k.Position
}

// Has reports whether the key is written here.
func (k Keys) Has(key string) bool {
	_, ok := k.Values[key]
	return ok
}

// keysOfBody takes a policy's target or strategy block.
func keysOfBody(b Block, values map[string]string) Keys {
	keys := Keys{b.Position, values, map[string]Position{}}
	attributes, _ := b.body.JustAttributes()
	for name, attribute := range attributes {
		keys.lines[name] = positionOf(attribute.NameRange)
	}
	return keys
}

// keysOfConfig takes an agent's plugin block.
func keysOfConfig(b Block, values map[string]string) Keys {
	keys := Keys{b.Position, values, map[string]Position{}}
	if config := b.attribute("config"); config != nil {
		pairs, _ := hcl.ExprMap(config.Expr)
		for _, pair := range pairs {
			if name, _ := pair.Key.Value(nil); name.Type() == cty.String && name.IsKnown() && !name.IsNull() {
				keys.lines[name.AsString()] = positionOf(pair.Key.Range())
			}
		}
	}
	return keys
}

func (f *Files) checkDurations(b Block, keys ...string) {
	for _, key := range keys {
		if text, _ := b.text(key); text != "" {
			if _, err := time.ParseDuration(text); err != nil {
				f.Findings.Add(Error, b.Locate(key), `%s = %.80q: expected a duration such as "30s" or "5m"`, key, text)
			}
		}
	}
}
