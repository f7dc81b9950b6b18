package main

import (
	"cmp"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// classes has Acme's codes, and the HTTP statuses that can come without one.
var classes = map[string]refusal.Class{
	"out_of_stock": refusal.Capacity,
	"server_limit": refusal.Quota,
	"bad_token":    refusal.Permission,
	"bad_request":  refusal.Config,
	"429":          refusal.Throttle,
	"500":          refusal.Transient,
	"502":          refusal.Transient,
	"503":          refusal.Transient,
	"504":          refusal.Transient,
}

// classify leaves the scope empty, which means the pool. Acme's errors do not
// say what else they would apply to.
func classify(code, message string) refusal.Refusal {
	return refusal.Refusal{Class: cmp.Or(classes[code], refusal.Unknown), Code: code, Message: message}
}

// explain also finds a code within the text, as in a line of a log.
func explain(code, message string) refusal.Explanation {
	for word := range strings.FieldsSeq(code + " " + message) {
		if class, ok := classes[strings.Trim(word, `:,."`)]; ok {
			return refusal.Explanation{Class: class, Scope: "the pool"}
		}
	}
	return refusal.Explanation{Class: refusal.Unknown, Scope: "the pool"}
}
