package fakenomad

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// listing is a list that takes a namespace, a filter and pages.
type listing[T any] struct {
	// items gives a slice that may be changed.
	items func() []T
	key   func(T) (namespace, id string)
	// fields are those that a filter may name.
	fields map[string]func(T) string
	stub   func(T) any
}

func perPage(r *cloudtest.Request) int {
	n, _ := strconv.Atoi(r.Query.Get("per_page"))
	return n
}

func list[T any](s *Nomad, r *cloudtest.Request, index uint64, l listing[T]) cloudtest.Response {
	passes, err := parseFilter(r.Query.Get("filter"), l.fields)
	if err != nil {
		return cloudtest.TextResponse(http.StatusBadRequest, "failed to create result paginator: %v", err)
	}
	wanted, from := cmp.Or(r.Query.Get("namespace"), api.DefaultNamespace), r.Query.Get("next_token")
	idOf := func(item T) string {
		_, id := l.key(item)
		return id
	}
	var next string
	response := s.query(r, index, func() any {
		items := slices.DeleteFunc(l.items(), func(item T) bool {
			namespace, id := l.key(item)
			return wanted != api.AllNamespacesNamespace && wanted != namespace || id < from || !passes(item)
		})
		slices.SortFunc(items, func(a, b T) int { return strings.Compare(idOf(a), idOf(b)) })
		if most := perPage(r); most > 0 && len(items) > most {
			items, next = items[:most], idOf(items[most])
		}
		stubs := make([]any, len(items))
		for i, item := range items {
			stubs[i] = l.stub(item)
		}
		return stubs
	})
	if next != "" {
		response.Header.Set("X-Nomad-NextToken", next)
	}
	return response
}

var filterTerm = regexp.MustCompile("^(\\w+) (==|!=|matches) (\"[^\"]*\"|`[^`]*`)(?: and |$)")

// parseFilter knows a small part of the language: comparisons joined by "and".
func parseFilter[T any](filter string, fields map[string]func(T) string) (func(T) bool, error) {
	var terms []func(T) bool
	for filter != "" {
		parts := filterTerm.FindStringSubmatch(filter)
		if parts == nil || fields[parts[1]] == nil {
			return nil, fmt.Errorf("the fake cannot evaluate %q", filter)
		}
		field, operator := fields[parts[1]], parts[2]
		value, err := strconv.Unquote(parts[3])
		if err != nil {
			return nil, err
		}
		test := func(text string) bool { return (text == value) == (operator == "==") }
		if operator == "matches" {
			pattern, err := regexp.Compile(value)
			if err != nil {
				return nil, err
			}
			test = pattern.MatchString
		}
		terms, filter = append(terms, func(item T) bool { return test(field(item)) }), filter[len(parts[0]):]
	}
	return func(item T) bool {
		return !slices.ContainsFunc(terms, func(term func(T) bool) bool { return !term(item) })
	}, nil
}
