package admin

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
)

func TestTheDescriptionHasEveryRouteAndParameter(t *testing.T) {
	doc, err := openapi3.NewLoader().LoadFromData(openAPI)
	if err == nil {
		err = doc.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	routes := Config{}.routes()
	if doc.Paths.Len() != len(routes) {
		t.Errorf("%d paths are described, and %d served", doc.Paths.Len(), len(routes))
	}
	for _, r := range routes {
		path := doc.Paths.Value(r.path)
		if path == nil || path.GetOperation(r.method) == nil {
			t.Fatalf("%s %s is not described", r.method, r.path)
		}
		var described []string
		for _, p := range path.GetOperation(r.method).Parameters {
			if p.Value.In == "query" {
				described = append(described, p.Value.Name)
			}
		}
		if slices.Sort(described); !slices.Equal(described, slices.Sorted(slices.Values(r.parameters))) {
			t.Errorf("%s takes %q, and is described with %q", r.path, r.parameters, described)
		}
	}
}

func FuzzCursor(f *testing.F) {
	f.Add("19b5a3c0001-4000000000000a01")
	f.Add("-1-0")
	f.Add("19b5a3c0001-4000000000000a01.4000000000000a00")
	f.Fuzz(func(t *testing.T, cursor string) {
		if position, ids := cutInFlight(cursor); position != cursor && len(ids) != strings.Count(cursor, ".") {
			t.Errorf("%q was cut into %q and %v", cursor, position, ids)
		}
		if p, err := parseCursor(cursor); err == nil && (p.Due < 0 || formatCursor(p) != cursor) {
			t.Errorf("%q was read as %v", cursor, p)
		}
	})
}

func FuzzEdges(f *testing.F) {
	now := time.UnixMilli(1_800_000_000_000)
	f.Add("1800000000000,1800000060000,2027-01-16T00:00:00+08:00")
	f.Add("1800000000000,1800000000001")
	f.Fuzz(func(t *testing.T, list string) {
		edges, err := parseEdges(list, now)
		if err != nil {
			return
		}
		if len(edges) < 2 || !slices.IsSortedFunc(edges, time.Time.Compare) ||
			edges[len(edges)-1].Sub(edges[0]) > maxSpan {
			t.Errorf("%q was read as %v", list, edges)
		}
	})
}
