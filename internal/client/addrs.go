package client

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// ParseAddrs reads name servers as clients are configured with them: "a:1;b:2",
// with or without http:// in front. Commas and white space separate them too.
func ParseAddrs(s string) ([]string, error) {
	if i := strings.LastIndexByte(s, '@'); i >= 0 { // before it is split, as a password may hold a separator
		return nil, fmt.Errorf(
			"%.80q is not a name server's address; "+
				"write host:port, and give the account as an access key and a secret key", "***"+s[i:])
	}
	var addrs []string
	for item := range strings.FieldsFuncSeq(s, func(r rune) bool {
		return r == ';' || r == ',' || unicode.IsSpace(r)
	}) {
		addr := strings.TrimSuffix(strings.TrimPrefix(item, "http://"), "/")
		host, port, err := net.SplitHostPort(addr)
		n, portErr := strconv.ParseUint(port, 10, 16)
		if err != nil || portErr != nil || n == 0 || host == "" || strings.Contains(host, "/") {
			return nil, fmt.Errorf(
				"%.80q is not a name server's address; write host:port, like 10.0.0.1:9876, with ; between several",
				item)
		}
		if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	if len(addrs) == 0 {
		return nil, errors.New("no name server is named; write host:port, like 10.0.0.1:9876")
	}
	return addrs, nil
}

// FormatAddrs is the reverse of [ParseAddrs].
func FormatAddrs(addrs []string) string { return strings.Join(addrs, ";") }
