# python -m cordis examples/kernel/cordis.yml
- id: hello
  name: ./hello.py
- id: greeter
  name: ./greeter.py:Greeter
  config:
    word: !expr env.GREETING or "Hello"
