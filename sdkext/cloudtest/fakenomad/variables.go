package fakenomad

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

const maxVariableSize = 64 << 10

var validVariablePath = regexp.MustCompile(`^[a-zA-Z0-9\-_~/]{1,128}$`)

type variableKey struct{ namespace, path string }

// Variables returns the items of the default namespace's variables, by path.
func (s *Nomad) Variables() map[string]map[string]string {
	s.w.Lock()
	defer s.w.Unlock()
	out := map[string]map[string]string{}
	for key, v := range s.variables {
		if key.namespace == api.DefaultNamespace {
			out[key.path] = maps.Clone(v.Items)
		}
	}
	return out
}

// SetVariable overwrites a variable of the default namespace. Nil deletes it.
func (s *Nomad) SetVariable(path string, items map[string]string) {
	s.w.Lock()
	defer s.w.Unlock()
	s.storeVariable(variableKey{api.DefaultNamespace, path}, maps.Clone(items))
}

func (s *Nomad) storeVariable(key variableKey, items map[string]string) {
	index, now := s.nextIndex(), s.w.Now().UnixNano()
	s.variablesIndex = index
	if items == nil {
		delete(s.variables, key)
		return
	}
	v := s.variables[key]
	if v == nil {
		v = &api.Variable{Namespace: key.namespace, Path: key.path, CreateIndex: index, CreateTime: now}
		s.variables[key] = v
	}
	v.Items, v.ModifyIndex, v.ModifyTime = items, index, now
}

func namespaceOf(r *cloudtest.Request) string {
	return cmp.Or(r.Query.Get("namespace"), api.DefaultNamespace)
}

func onVariable(path string, h func(*cloudtest.Request, variableKey) cloudtest.Response) cloudtest.Handler {
	return func(r *cloudtest.Request) cloudtest.Response {
		if path == "" {
			return cloudtest.TextResponse(http.StatusBadRequest, "missing variable path")
		}
		return h(r, variableKey{namespaceOf(r), path})
	}
}

func (s *Nomad) listVariables(r *cloudtest.Request) cloudtest.Response {
	namespace, prefix := namespaceOf(r), r.Query.Get("prefix")
	return s.query(r, s.variablesIndex, func() any {
		out := []*api.VariableMetadata{}
		for key, v := range s.variables {
			if (namespace == "*" || namespace == key.namespace) && strings.HasPrefix(key.path, prefix) {
				out = append(out, v.Metadata())
			}
		}
		slices.SortFunc(out, func(a, b *api.VariableMetadata) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Path, b.Path))
		})
		return out
	})
}

func (s *Nomad) getVariable(r *cloudtest.Request, key variableKey) cloudtest.Response {
	v := s.variables[key]
	if v == nil {
		return withIndex(cloudtest.TextResponse(http.StatusNotFound, "variable not found"), s.variablesIndex)
	}
	return s.query(r, v.ModifyIndex, func() any { return v })
}

func (s *Nomad) putVariable(r *cloudtest.Request, key variableKey) cloudtest.Response {
	var in api.Variable
	if err := json.Unmarshal(r.Body, &in); err != nil {
		return cloudtest.TextResponse(http.StatusBadRequest, "%v", err)
	}
	if err := validateVariable(key.path, in.Items); err != nil {
		return cloudtest.TextResponse(http.StatusBadRequest, "%v", err)
	}
	if refusal, ok := s.checkAndSet(r, key); !ok {
		return refusal
	}
	// Nomad does not raise the index for a write that changes nothing.
	if old := s.variables[key]; old == nil || !maps.Equal(old.Items, in.Items) {
		s.storeVariable(key, in.Items)
	}
	return withIndex(cloudtest.JSONResponse(http.StatusOK, s.variables[key]), s.variablesIndex)
}

func (s *Nomad) deleteVariable(r *cloudtest.Request, key variableKey) cloudtest.Response {
	if refusal, ok := s.checkAndSet(r, key); !ok {
		return refusal
	}
	s.storeVariable(key, nil)
	return withIndex(cloudtest.TextResponse(http.StatusNoContent, ""), s.variablesIndex)
}

func (s *Nomad) checkAndSet(r *cloudtest.Request, key variableKey) (refusal cloudtest.Response, ok bool) {
	if !r.Query.Has("cas") {
		return cloudtest.Response{}, true
	}
	expected, err := strconv.ParseUint(r.Query.Get("cas"), 10, 64)
	if err != nil {
		return cloudtest.TextResponse(http.StatusBadRequest, "can not parse cas: %v", err), false
	}
	current := cmp.Or(s.variables[key], &api.Variable{Namespace: key.namespace, Path: key.path})
	if current.ModifyIndex != expected {
		return withIndex(cloudtest.JSONResponse(http.StatusConflict, current), s.variablesIndex), false
	}
	return cloudtest.Response{}, true
}

func validateVariable(path string, items map[string]string) error {
	size := 0
	for k, v := range items {
		size += len(k) + len(v)
	}
	top, rest, _ := strings.Cut(path, "/")
	second, _, _ := strings.Cut(rest, "/")
	switch {
	case len(items) == 0:
		return errors.New("variable missing required Items object")
	case size > maxVariableSize:
		return errors.New("variables are limited to 64KiB in total size")
	case !validVariablePath.MatchString(path):
		return fmt.Errorf("invalid path %q", path)
	case top == "nomad" && second != "jobs" && second != "job-templates":
		return errors.New(`only paths at "nomad/jobs" or "nomad/job-templates" and below are valid paths under the top-level "nomad" directory`)
	}
	return nil
}
