//go:build integration

package setups_test

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

const grpcDifferences = "../../docs/grpc-differences.md"

// The same calls go to Apache's proxy and to tminus, in front of one broker. The docs must list what differs.
func TestGRPCDiffersFromApachesProxyOnlyAsListed(t *testing.T) {
	cluster := rig.StartCluster(t, rig.V550, 1, rig.BrokerConfig{
		Name: "broker-a", Settings: []string{"enablePropertyFilter=true", "recallMessageEnable=true"},
	})
	_, remoting := cluster.StartApacheProxy(t)
	addr := netip.MustParseAddrPort(string(remoting))
	apache := &grpcServer{name: "Apache", addr: netip.AddrPortFrom(addr.Addr(), addr.Port()+1).String()}
	tminus := &grpcServer{name: "tminus", addr: string(cluster.Proxy(t).Endpoint)}

	// The scripts mostly wait. Too many at once would make a busy machine miss Apache's own time-outs.
	var playing sync.WaitGroup
	for _, server := range []*grpcServer{apache, tminus} {
		server.facts = map[string]map[string]bool{}
		warmUp(newGRPCSide(t, server, cluster))
		turns := make(chan struct{}, 5)
		for name, script := range grpcScripts {
			playing.Go(func() {
				turns <- struct{}{}
				defer func() { <-turns }()
				t.Run(name+"/"+server.name, func(t *testing.T) { script(newGRPCSide(t, server, cluster)) })
			})
		}
	}
	playing.Wait()

	text, err := os.ReadFile(grpcDifferences)
	must(t, err)
	t.Logf("%d observations", len(apache.facts))
	for _, complaint := range compareWithTable(apache.facts, tminus.facts, string(text)) {
		t.Error(complaint)
	}
}

// warmUp is for Apache's proxy, which is too slow for its own time-outs while it is cold.
func warmUp(s *grpcSide) {
	rig.Eventually(s.t, func() error {
		if code := s.call("SendMessage", sendOf(s.message("warm")), &v2pb.SendMessageResponse{}); code != codeOK {
			return fmt.Errorf("%s answers %s", s.server.name, code)
		}
		return nil
	})
	s.greetAsConsumer(v2pb.ClientType_SIMPLE_CONSUMER)
	s.receive("warm")
}

// grpcDifference has the facts that only one server shows, in order and each in backquotes.
type grpcDifference struct{ apache, tminus string }

func joinSorted(facts []string) string {
	slices.Sort(facts)
	return strings.Join(facts, " ")
}

func onlyIn(these, others map[string]bool) string {
	var facts []string
	for fact := range these {
		if !others[fact] {
			facts = append(facts, "`"+fact+"`")
		}
	}
	return joinSorted(facts)
}

var backquoted = regexp.MustCompile("`[^`]*`")

// listedDifferences reads the rows of the tables. A row may name several observations, parted by semicolons.
func listedDifferences(text string) (listed map[string]grpcDifference, complaints []string) {
	listed = map[string]grpcDifference{}
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "| ") || strings.HasPrefix(line, "| What |") {
			continue
		}
		cells := strings.Split(line, "|")
		if len(cells) != 6 || strings.TrimSpace(cells[4]) == "" {
			complaints = append(complaints, "a row needs what, Apache, tminus and why: "+line)
			continue
		}
		for what := range strings.SplitSeq(cells[1], ";") {
			listed[strings.TrimSpace(what)] = grpcDifference{
				joinSorted(backquoted.FindAllString(cells[2], -1)), joinSorted(backquoted.FindAllString(cells[3], -1)),
			}
		}
	}
	return listed, complaints
}

func compareWithTable(apache, tminus map[string]map[string]bool, table string) []string {
	listed, complaints := listedDifferences(table)
	names := slices.Concat(
		slices.Collect(maps.Keys(apache)), slices.Collect(maps.Keys(tminus)), slices.Collect(maps.Keys(listed)))
	slices.Sort(names)
	for _, what := range slices.Compact(names) {
		found := grpcDifference{onlyIn(apache[what], tminus[what]), onlyIn(tminus[what], apache[what])}
		row := fmt.Sprintf("| %s | %s | %s |", what, found.apache, found.tminus)
		switch want, isListed := listed[what]; {
		case isListed && found == grpcDifference{}:
			complaints = append(complaints, "listed, but no longer different: "+what)
		case isListed && found != want:
			complaints = append(complaints, "listed otherwise: "+row)
		case found != want:
			complaints = append(complaints, "not listed: "+row)
		}
	}
	return complaints
}

func TestTheTableOfGRPCDifferencesMustBeExact(t *testing.T) {
	apache := map[string]map[string]bool{"Same": {"a": true}, "Other": {"a": true, "b": true}}
	tminus := map[string]map[string]bool{"Same": {"a": true}, "Other": {"a": true, "c": true, "d": true}}
	const right = "| Other | `b` | `d`, and `c` | why |\n"
	for table, want := range map[string]string{
		right:                                "",
		"":                                   "not listed: | Other | `b` | `c` `d` |",
		"| Other | `b` | `c` | why |\n":      "listed otherwise: | Other | `b` | `c` `d` |",
		right + "| Same | `a` | | why |\n":   "listed, but no longer different: Same",
		right + "| Unseen | `a` | | why |\n": "listed, but no longer different: Unseen",
	} {
		if got := strings.Join(compareWithTable(apache, tminus, table), "\n"); got != want {
			t.Errorf("for %q: got %q, want %q", table, got, want)
		}
	}
}
