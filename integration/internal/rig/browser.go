//go:build integration

package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// The widths of a window, in pixels.
const (
	Desktop = 1280
	Phone   = 360
)

// Browser is a tab of headless Chromium, or of the Chrome that is on the PATH.
type Browser struct {
	t   *testing.T
	tab context.Context //nolint:containedctx // how chromedp names a tab

	width int
}

// StartBrowser starts one that can resolve no name. An uncaught error in a page fails the test.
func StartBrowser(t *testing.T) *Browser {
	t.Helper()
	defer claimCore()()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.UserDataDir(dataPath(Unique("browser"))),
		chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.WSURLReadTimeout(Patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	program, quit := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(quit)
	tab, closeTab := chromedp.NewContext(program)
	t.Cleanup(closeTab)
	must(t, chromedp.Do(tab))

	messages, ended := chromedp.Console(tab), make(chan struct{})
	go func() {
		defer close(ended)
		for m, err := range messages {
			// the page shows the first; the second is advice
			if err == nil && !strings.HasPrefix(m.Text, "Failed to load resource") &&
				!strings.HasPrefix(m.Text, "[DOM]") {
				t.Errorf("the browser's console, at %s:%d: %s", m.URL, m.Line, m.Text)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-ended
	})
	return (&Browser{tab: tab}).For(t)
}

// For returns the same tab for a subtest: blank, as wide as a desktop, in English and in UTC.
func (b *Browser) For(t *testing.T) *Browser {
	t.Helper()
	next := &Browser{t: t, tab: b.tab}
	next.Open("about:blank")
	next.Resize(Desktop)
	next.Prefer("en-US")
	next.SetZone("UTC")
	return next
}

func command[P, R any](b *Browser, cmd cdp.Command[P, R], parameters P) {
	b.t.Helper()
	_, err := chromedp.Call(b.tab, cmd, parameters)
	must(b.t, err)
}

// Resize sets the width of the window.
func (b *Browser) Resize(width int) {
	b.t.Helper()
	b.width = width
	b.do("resize", chromedp.EmulateViewport(int64(width), 860))
}

// Prefer sets the user's languages, such as "zh-CN,en", for the pages that are opened from now on.
func (b *Browser) Prefer(languages string) {
	b.t.Helper()
	command(b, emulation.SetUserAgentOverride, emulation.SetUserAgentOverrideParams{
		UserAgent: b.Evaluate("navigator.userAgent"), AcceptLanguage: languages,
	})
}

// SetZone sets the user's time zone.
func (b *Browser) SetZone(name string) {
	b.t.Helper()
	command(b, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: name})
}

func (b *Browser) do(what string, step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, Patience)
	defer cancel()
	if err := chromedp.Do(ctx, step); err != nil {
		b.t.Fatalf("%s: %v", what, err)
	}
}

// Open loads a page afresh, as a link from elsewhere does.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.do("leave the page", chromedp.Navigate("about:blank"))
	b.do("open "+url, chromedp.Navigate(url))
}

// Reload loads the page again.
func (b *Browser) Reload() {
	b.t.Helper()
	b.do("reload", chromedp.Reload())
}

// Click waits for an element, and clicks it with the mouse.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.Hold(selector)()
}

// DoubleClick selects the word in the middle of an element.
func (b *Browser) DoubleClick(selector string) {
	b.t.Helper()
	b.do("double-click "+selector, chromedp.DoubleClick(chromedp.CSS(selector)))
}

// Hold waits for an element, scrolls to it if need be, and presses the mouse button on it until release is called.
func (b *Browser) Hold(selector string) (release func()) {
	b.t.Helper()
	var x, y float64
	Eventually(b.t, func() error {
		place := b.Evaluate(fmt.Sprintf("(%s)(document.querySelector(%q))", findUncovered, selector))
		if _, err := fmt.Sscan(place, &x, &y); err != nil {
			return fmt.Errorf("%s cannot be clicked: %s", selector, place)
		}
		return nil
	})
	b.do("press "+selector,
		chromedp.MouseEvent(chromedp.MousePressed, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	return func() {
		b.t.Helper()
		b.do("release "+selector,
			chromedp.MouseEvent(chromedp.MouseReleased, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	}
}

// findUncovered returns the middle of an element as "X Y", or why a click there would miss it.
const findUncovered = `(element) => {
	if (!element?.getClientRects().length) return "it is not shown";
	const middle = () => {
		const box = element.getClientRects()[0];
		return [box.x + box.width / 2, box.y + box.height / 2];
	};
	const uncovered = () => element.contains(document.elementFromPoint(...middle()));
	if (!uncovered()) element.scrollIntoView({ block: "center" });
	return uncovered() ? middle().join(" ") : "it is covered, or off the screen";
}`

// Type replaces what a field holds, with the keyboard.
func (b *Browser) Type(selector, keys string) {
	b.t.Helper()
	b.Click(selector)
	b.Evaluate(`document.activeElement.select()`)
	b.Press("\b" + keys)
}

// Press types into whatever has the focus.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	b.do("type "+keys, chromedp.KeyEvent(keys))
}

// Paste presses Ctrl+V.
func (b *Browser) Paste() {
	b.t.Helper()
	command(b, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Commands: []string{"paste"}})
}

// Download clicks an element, and returns the file that the browser then saves under a name.
func (b *Browser) Download(selector, name string) (content []byte) {
	b.t.Helper()
	dir := b.t.TempDir()
	_, err := chromedp.CallBrowser(b.tab, browser.SetDownloadBehavior,
		browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir})
	must(b.t, err)
	b.Click(selector)
	Eventually(b.t, func() error {
		if content, err = os.ReadFile(filepath.Join(dir, name)); err == nil && len(content) == 0 {
			return fmt.Errorf("%s is empty", name)
		}
		return err
	})
	return content
}

// Evaluate returns the value of a JavaScript expression, as text. It waits for a promise.
func (b *Browser) Evaluate(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.tab,
		chromedp.Evaluate[string]("Promise.resolve("+expression+").then(String)", chromedp.EvalAwaitPromise))
	must(b.t, err)
	return text
}

// Await waits until a JavaScript expression has a value.
func (b *Browser) Await(expression, want string) {
	b.t.Helper()
	Eventually(b.t, func() error {
		if got := b.Evaluate(expression); got != want {
			return fmt.Errorf("%s is %q, want %q", expression, got, want)
		}
		return nil
	})
}

// Expect waits until an element shows all the parts.
func (b *Browser) Expect(selector string, parts ...string) {
	b.t.Helper()
	Eventually(b.t, func() error {
		text := b.Evaluate(fmt.Sprintf("document.querySelector(%q)?.innerText", selector))
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return fmt.Errorf("%s lacks %q in: %s", selector, part, text)
			}
		}
		return nil
	})
}

// ExpectCount waits until a selector matches so many elements.
func (b *Browser) ExpectCount(selector string, want int) {
	b.t.Helper()
	b.Await(fmt.Sprintf("document.querySelectorAll(%q).length", selector), fmt.Sprint(want))
}

// Screenshot saves the console in both languages and at both widths, if $TMINUS_SCREENSHOTS names a directory.
func (b *Browser) Screenshot(name string) {
	b.t.Helper()
	dir := os.Getenv("TMINUS_SCREENSHOTS")
	if dir == "" {
		return
	}
	defer b.Resize(b.width)
	for _, width := range []int{Desktop, Phone} {
		b.Resize(width)
		for _, scheme := range []string{"dark", "light"} {
			command(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			language := b.Evaluate(`(document.querySelector("#language").click(), document.documentElement.lang)`)
			b.Save(filepath.Join(dir, fmt.Sprintf("%s-%s-%d.png", name, language, width)))
		}
	}
}

// Save writes a picture of what the window shows.
func (b *Browser) Save(file string) {
	b.t.Helper()
	image, err := chromedp.Run(b.tab, chromedp.CaptureScreenshot())
	must(b.t, err)
	must(b.t, os.WriteFile(file, image, 0o600))
}
