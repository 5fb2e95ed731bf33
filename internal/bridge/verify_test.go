package bridge

import (
	"slices"
	"sync"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

func TestVerifyFindsWhatIsWrongWithATarget(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	for range 5 {
		source.send(newOrder(orders, 0, pair("amount", "12.50")))
	}
	catchUp(t, cfg)
	forgery := startCluster(t)
	cfg.To, cfg.Adopt = forgery.endpoint(), true

	alter := func(edit func(*codec.Send)) func([]codec.Send) []codec.Send {
		return func(s []codec.Send) []codec.Send {
			edit(&s[2])
			return s
		}
	}
	replace := func(i int) func([]codec.Send) []codec.Send {
		return func(s []codec.Send) []codec.Send { return slices.Replace(s, i, i+1, newOrder(orders, 0)) }
	}
	altered := Finding{Intact: 4, Altered: 1}
	for _, c := range []struct {
		forge   func([]codec.Send) []codec.Send
		want    Finding
		example string
	}{
		{slices.Clone[[]codec.Send], Finding{Intact: 5}, ""},
		{replace(0), Finding{Intact: 4, Missing: 1}, "offset 0, id"},
		{replace(2), Finding{Intact: 4, Missing: 1}, "offset 2, id"},
		{replace(4), Finding{Intact: 4, Missing: 1}, "offset 4, id"},
		{alter(func(s *codec.Send) { s.Body = []byte("other") }), altered, "offset 2 differs in its body"},
		{alter(func(s *codec.Send) { s.SysFlag = codec.SysCompressed }), altered, "compression"},
		{alter(func(s *codec.Send) { s.Flag = 1 }), altered, "flag"},
		{alter(func(s *codec.Send) { s.Properties.Set("amount", "1250") }), altered, `property "amount"`},
		{alter(func(s *codec.Send) { s.Properties.Delete(codec.PropertyTags) }), altered, `property "TAGS"`},
		{alter(func(s *codec.Send) { s.Properties.Set(codec.PropertyKeys, "k") }), altered, `property "KEYS"`},
		{alter(func(s *codec.Send) { s.Properties.Delete("TMINUS_BORN") }), altered, "born time"},
		{func(s []codec.Send) []codec.Send { return append(s, s[1:3]...) }, Finding{Intact: 5, Repeated: 2}, ""},
		{func(s []codec.Send) []codec.Send {
			return []codec.Send{s[0], s[2], s[1], s[3], s[4]}
		}, Finding{Intact: 5, Reordered: 1}, ""},
	} {
		var copies []codec.Send
		for _, r := range target.records(orders, 0) {
			copies = append(copies, resend(r))
		}
		forgery.send(c.forge(copies)...)
		expectFinding(t, cfg, c.want, c.example)
		forgery.call(codec.NewRequest(codec.DeleteTopic, pair("topic", orders)))
	}
}

func TestVerifyWaitsForARunButNotForNone(t *testing.T) {
	t.Parallel()
	source, _, cfg := pairOfClusters(t, 1)
	catchUp(t, cfg)
	source.fill(30, 0)
	expectFinding(t, cfg, Finding{Missing: 30}, "from 0 on have not been copied yet")
	start(t, cfg, RunOptions{Rate: 30})
	expectFinding(t, cfg, Finding{Intact: 30})
}

func TestCopiesThatHaveAgedOutOfTheTargetAreNoLoss(t *testing.T) {
	t.Parallel()
	source, target := startCluster(t), startCluster(t, keepingLittle)
	source.create(orders, 1)
	cfg := between(source, target)
	source.fill(10, 0)
	catchUp(t, cfg)
	overflow(target)
	source.fill(3, 0)
	catchUp(t, cfg)
	source.commit(billing, 0, 10)
	expectFinding(t, cfg, Finding{Intact: 3, Aged: 10})

	// They are to a group that has yet to consume them.
	source.commit(billing, 0, 5)
	_, err := Cutover(t.Context(), cfg, CutoverOptions{})
	expectError(t, err, "may have expired")
	expectFinding(t, cfg, Finding{Intact: 3, Aged: 10, Unconsumed: 5},
		"offsets 5 to 9 expired before group GID_billing")
	source.withoutOffset(billing)
	_, err = Cutover(t.Context(), cfg, CutoverOptions{})
	expectError(t, err, "may have expired")
	for atTarget, unconsumed := range map[int64]int64{0: 10, 8: 2, 10: 0} {
		target.commit(billing, 0, atTarget)
		expectFinding(t, cfg, Finding{Intact: 3, Aged: 10, Unconsumed: unconsumed})
	}
}

func TestLostCopiesAreFoundAfterTheSourceHasExpired(t *testing.T) {
	t.Parallel()
	for name, refill := range map[string]int{"left empty": 0, "refilled": 12} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, target := startCluster(t, keepingLittle), startCluster(t)
			source.create(orders, 1)
			cfg := between(source, target)
			source.fill(10, 0)
			catchUp(t, cfg)
			target.revert(0, refill)
			overflow(source)
			var cutting sync.WaitGroup // each gives the target time to show what it has
			var err error
			cutting.Go(func() { _, err = Cutover(t.Context(), cfg, CutoverOptions{}) })
			expectFinding(t, cfg, Finding{Missing: 12}, "lost the copies of offsets 0 to 9")
			cutting.Wait()
			expectError(t, err, "has lost copies", "stored at 9")
		})
	}
}

func TestWhatExpiresDuringVerifyIsCounted(t *testing.T) {
	t.Parallel()
	for _, name := range []string{sourceSide, targetSide} {
		source, target, cfg := pairOfClusters(t, 1)
		source.fill(10, 0)
		catchUp(t, cfg)
		source.commit(billing, 0, 10)
		map[string]*cluster{sourceSide: source, targetSide: target}[name].intercept(func(
			req *codec.Command,
		) *codec.Command {
			if req.Code != codec.PullMessage || req.Fields.Get("queueOffset") != "0" {
				return nil
			}
			reply := req.Reply(codec.PullOffsetMoved, "")
			reply.Fields = codec.Pairs{pair("nextBeginOffset", "4"), pair("maxOffset", "10")}
			return reply
		})
		expectFinding(t, cfg, Finding{Intact: 6, Aged: 4})
	}
}

func TestANewDirectoryCopiesWhatVerifyFindsMissing(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	source.fill(5, 0)
	catchUp(t, cfg)
	last := target.records(orders, 0)[4]
	target.revert(2, 2)
	target.send(resend(last))
	expectFinding(t, cfg, Finding{Intact: 3, Missing: 2})
	cfg.Dir = t.TempDir()
	catchUp(t, cfg)
	expectFinding(t, cfg, Finding{Intact: 5})
}
