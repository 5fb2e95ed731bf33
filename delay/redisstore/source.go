package redisstore

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Some hosted clusters refuse a script unless each call names its command in quotes and its key as
// KEYS[n], with a number for n. So the files in lua write KEYS.laneNames for the part "lane-names", and
// that is replaced here. The calls for the hashes of records, whose number varies, are generated.

//go:embed lua
var luaFiles embed.FS

var (
	namedKey = regexp.MustCompile(`KEYS\.[a-zA-Z]+`)
	capital  = regexp.MustCompile(`[A-Z]`)
	comment  = regexp.MustCompile(`(?m)(^| )-- .*$`)
)

// Redis refuses a script with one of these first lines before it starts, and never
// halfway: on a replica, after a disk error, and for the first kind when it is full.
// Only adding stops then, since releasing and cancelling are what make room.
const (
	needsRoom = "#!lua\n"
	evenFull  = "#!lua flags=allow-oom\n"
)

// Whether a script's effects must survive a fail-over.
const (
	replicated = true
	local      = false
)

var (
	claimScript = newScript(evenFull+lua("prelude", "guard", "lists", "claim"), replicated)
	leadScript  = newScript(evenFull+lua("prelude", "guard", "lead"), replicated)
	openScript  = newScript(evenFull+lua("prelude", "open"), replicated)
	swapScript  = newScript(evenFull+lua("swap"), replicated)
	standScript = newScript(evenFull+lua("prelude", "guard", "stand"), local)
	listScript  = newScript(evenFull+lua("prelude", "guard", "lists", "list"), local)
	findScript  = newScript(evenFull+lua("guard", "find"), local)

	changesScript = newScript(evenFull+lua("guard", "changes"), local)

	trimScript      = newScript(evenFull+lua("guard", "history", "history_trim"), local)
	findPagesScript = newScript(evenFull+lua("prelude", "guard", "history_find"), local)
	readPagesScript = newScript(evenFull+lua("guard", "history_read"), local)

	upgradeLanesScript = newScript(evenFull+lua("prelude", "upgrade_lanes"), local)
	upgradeNextScript  = newScript(evenFull+lua("guard", "upgrade_next"), replicated)
)

// script returns a list of strings.
type script struct {
	source, hash string
	parts        []string // of the keys that it names, in the order of KEYS
	replicated   bool
}

// keys returns those that it names, each with a prefix.
func (s *script) keys(prefix string) []string {
	keys := make([]string, len(s.parts))
	for i, part := range s.parts {
		keys[i] = prefix + part
	}
	return keys
}

// lua joins some files, without their comments.
func lua(names ...string) string {
	var joined []byte
	for _, name := range names {
		text, _ := luaFiles.ReadFile("lua/" + name + ".lua") // every test needs them all
		joined = append(joined, text...)
	}
	return string(comment.ReplaceAll(joined, nil))
}

func partsOf(text string) (parts []string) {
	for _, name := range namedKey.FindAllString(text, -1) {
		if part := partOf(name); !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	return parts
}

func partOf(name string) string {
	return strings.ToLower(capital.ReplaceAllString(strings.TrimPrefix(name, "KEYS."), "-$0"))
}

func newScript(text string, replicated bool) *script {
	parts := partsOf(text)
	source := namedKey.ReplaceAllStringFunc(text, func(name string) string {
		return fmt.Sprintf("KEYS[%d]", 1+slices.Index(parts, partOf(name)))
	})
	sum := sha1.Sum([]byte(source)) // as Redis names scripts
	return &script{source: source, hash: hex.EncodeToString(sum[:]), parts: parts, replicated: replicated}
}

// writeKind is what the scripts that carry out plans differ in.
type writeKind struct {
	adds, upgrades bool
	hashes         int // the most that it can be given; a power of two
}

var writeScripts sync.Map // by writeKind

func writeScriptFor(p *plan) *script {
	kind := writeKind{adds: p.adds, upgrades: len(p.oldIDs) > 0, hashes: 1 << bits.Len(uint(len(p.hashes)|3))}
	found, ok := writeScripts.Load(kind)
	if !ok {
		found, _ = writeScripts.LoadOrStore(kind, newWriteScript(kind))
	}
	s, _ := found.(*script)
	return s
}

func newWriteScript(kind writeKind) *script {
	start := evenFull
	if kind.adds {
		start = needsRoom
	}
	start += lua("prelude", "guard", "lists", "edit_lists", "indexes", "history")
	if kind.upgrades {
		start += lua("upgrade_take")
	} else {
		start += "local function takeFromFormat1() return true end\n"
	}
	end := lua("write")
	named := len(partsOf(start + end))
	calls := forEachHash("readHashes", "HMGET", named, kind.hashes) +
		forEachHash("writeHashes", "HSET", named, kind.hashes) +
		forEachHash("trimHashes", "HDEL", named, kind.hashes)
	return newScript(start+calls+end, replicated)
}

// forEachHash returns a Lua function that is given a list of arguments for some of the hashes, by their
// numbers. It runs a command on each, and returns the replies. The hashes follow the named keys in KEYS.
func forEachHash(name, command string, named, hashes int) string {
	var b strings.Builder
	fmt.Fprintf(&b, "local function %s(lists)\nlocal replies = {}\n", name)
	for n := 1; n <= hashes; n++ {
		fmt.Fprintf(&b, "if lists[%d] then replies[%[1]d] = redis.call('%s', KEYS[%d], unpack(lists[%[1]d])) end\n",
			n, command, named+n)
	}
	b.WriteString("return replies\nend\n")
	return b.String()
}
