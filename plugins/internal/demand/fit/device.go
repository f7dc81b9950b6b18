package fit

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// Device is a node's healthy devices of one model.
type Device struct {
	Vendor string `json:"vendor,omitempty"`
	Type   string `json:"type"`
	Model  string `json:"model,omitempty"`
	Count  int    `json:"count"`
	// Attributes are written as a constraint would, such as "16 GiB". They are
	// nil for a device that was described and not seen.
	Attributes map[string]string `json:"attributes,omitempty"`

	// ids is nil in a shape.
	ids []string
}

// DeviceNamed reads a name as a job's device block has it: "gpu", "nvidia/gpu"
// or "nvidia/gpu/Tesla T4".
func DeviceNamed(name string, count int) Device {
	switch p := strings.SplitN(name, "/", 3); len(p) {
	case 1:
		return Device{Type: p[0], Count: count}
	case 2:
		return Device{Vendor: p[0], Type: p[1], Count: count}
	default:
		return Device{Vendor: p[0], Type: p[1], Model: p[2], Count: count}
	}
}

func deviceOf(device *api.NodeDeviceResource) Device {
	d := Device{Vendor: device.Vendor, Type: device.Type, Model: device.Name, Attributes: map[string]string{}}
	for _, instance := range device.Instances {
		if instance.Healthy {
			d.Count++
			d.ids = append(d.ids, instance.ID)
		}
	}
	for name, attribute := range device.Attributes {
		if attribute != nil {
			d.Attributes[name] = attribute.String()
		}
	}
	return d
}

// is reports whether two names can mean the same device.
func (d Device) is(o Device) bool {
	same := func(a, b string) bool { return a == b || a == "" || b == "" }
	return d.Type == o.Type && same(d.Vendor, o.Vendor) && same(d.Model, o.Model)
}

// deviceReader reads ${device.*}.
type deviceReader struct {
	*Device
	described bool
}

func (d deviceReader) read(name string) []value {
	var text string
	switch name {
	case "device.vendor":
		text = d.Vendor
	case "device.type":
		text = d.Type
	case "device.model":
		text = d.Model
	case "device.ids":
		if d.ids == nil {
			return []value{{state: fresh}}
		}
		text = strings.Join(d.ids, ",")
	default:
		text = d.Attributes[strings.TrimPrefix(name, "device.attr.")]
	}
	switch {
	case text != "":
		return []value{{known, text}}
	case d.described:
		return []value{{state: presumed}}
	}
	return []value{{state: missing}}
}

type deviceRequest struct {
	name        string
	wanted      Device
	constraints []constraint
}

func deviceRequestOf(device *api.RequestedDevice) deviceRequest {
	r := deviceRequest{name: device.Name, wanted: DeviceNamed(device.Name, 1)}
	if device.Count != nil {
		r.wanted.Count = int(*device.Count)
	}
	for _, c := range device.Constraints {
		parsed := constraintOf(c)
		if parsed.test != nil && slices.Contains([]string{"=", "!=", "<", "<=", ">", ">="}, parsed.operator) {
			parsed.test = quantityTest(parsed.operator, c.RTarget)
		}
		r.constraints = append(r.constraints, parsed)
	}
	return r
}

func (r deviceRequest) accepts(d deviceReader) bool {
	return d.is(r.wanted) && !slices.ContainsFunc(r.constraints, func(c constraint) bool { return c.on(d) == no })
}

func (r deviceRequest) String() string {
	text := fmt.Sprintf("%d of device %q", r.wanted.Count, r.name)
	for i, c := range r.constraints {
		if i == 0 {
			text += " with " + c.String()
		} else {
			text += " and " + c.String()
		}
	}
	return text
}

// quantity is a number in its base unit, which is "" for a plain number.
type quantity struct {
	amount float64
	base   string
}

var (
	quantityPattern = regexp.MustCompile(`^(-?[0-9.]+)\s*(?:([kKMGTPE]i?|m)?(B|B/s|Hz|W))?$`)

	prefixes = map[string]float64{
		"": 1, "m": 1e-3, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "E": 1e18,
		"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50, "Ei": 1 << 60,
	}
)

func quantityOf(text string) (quantity, bool) {
	match := quantityPattern.FindStringSubmatch(text)
	if match == nil {
		return quantity{}, false
	}
	amount, err := strconv.ParseFloat(match[1], 64)
	return quantity{amount * prefixes[match[2]], match[3]}, err == nil
}

// quantityTest compares as devices do: units are converted, and values of
// different kinds meet no operator at all.
func quantityTest(operator, right string) func(left string) bool {
	r, rightIsNumber := quantityOf(right)
	return func(left string) bool {
		l, leftIsNumber := quantityOf(left)
		if !leftIsNumber && !rightIsNumber {
			return ordered(operator, strings.Compare(left, right))
		}
		return leftIsNumber == rightIsNumber && l.base == r.base && ordered(operator, cmp.Compare(l.amount, r.amount))
	}
}
