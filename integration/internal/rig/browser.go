//go:build integration

package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// Browser is a tab of headless Chromium, or of the Chrome that is on the PATH.
type Browser struct {
	t   *testing.T
	tab context.Context //nolint:containedctx // how chromedp names a tab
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
	browser, quit := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(quit)
	tab, closeTab := chromedp.NewContext(browser)
	t.Cleanup(closeTab)
	must(t, chromedp.Do(tab, chromedp.EmulateViewport(1280, 860)))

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
	return &Browser{t: t, tab: tab}
}

func (b *Browser) do(what string, step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, Patience)
	defer cancel()
	if err := chromedp.Do(ctx, step); err != nil {
		b.t.Fatalf("%s: %v", what, err)
	}
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.do("open "+url, chromedp.Navigate(url))
}

// Click waits for an element, and clicks it with the mouse.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.do("click "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// Type replaces what a field holds, with the keyboard.
func (b *Browser) Type(selector, keys string) {
	b.t.Helper()
	b.Click(selector)
	b.Evaluate(`document.activeElement.value = ""`)
	b.do("type in "+selector, chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// Evaluate returns the value of a JavaScript expression, as text.
func (b *Browser) Evaluate(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+expression+")"))
	must(b.t, err)
	return text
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

// Screenshot saves the page in light and in dark, if $TMINUS_SCREENSHOTS names a directory.
func (b *Browser) Screenshot(name string) {
	b.t.Helper()
	dir := os.Getenv("TMINUS_SCREENSHOTS")
	if dir == "" {
		return
	}
	for _, theme := range []string{"dark", "light"} {
		b.Evaluate(fmt.Sprintf("document.documentElement.dataset.theme = %q", theme))
		image, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(dir, name+"-"+theme+".png"), image, 0o600))
	}
}
