package codec

// EditStrings returns a JSON body in which each string value has gone through edit,
// with the key that it stands under. It understands fastjson's object keys, and looks
// inside them too. Every other byte stays.
func EditStrings(body []byte, edit func(key, value string) string) ([]byte, error) {
	s := &scanner{b: body}
	var out []byte
	var walk func(key string)
	done := 0
	walk = func(key string) {
		switch s.peek() {
		case '{':
			for ok := s.open('{', '}'); ok; ok = s.more('}') {
				inner := ""
				if s.peek() == '{' {
					walk("")
				} else {
					inner = string(s.text(s.value()))
				}
				if !s.take(':') {
					s.fail("':'")
				}
				walk(inner)
			}
		case '[':
			s.array(func() { walk(key) })
		default:
			if v := s.value(); v.quoted {
				value := string(s.text(v))
				if edited := edit(key, value); edited != value {
					out, done = appendQuoted(append(out, body[done:v.start-1]...), edited), v.end+1
				}
			}
		}
	}
	walk("")
	if err := s.finish(); err != nil || done == 0 {
		return body, err
	}
	return append(out, body[done:]...), nil
}
