# yaml-language-server: $schema=../docs/suite.schema.json
goal: Answer the customer's question directly.
checks:
  - noErrors: true
inputs:
  - id: order-status
    task: Where is order 1042?
    checks:
      - toolCalled: {name: find_order, args: {number: "1042"}}
  - id: missing-parcel
    task: Order 2210 never came. What happened?
  - id: returns
    task: Can I return a kettle?
    checks:
      - contains: 30 days
  - id: opening-hours
    task: When are you open?
  - id: shipping
    task: Do you ship to Canada?
  - id: payment
    task: Can I pay with PayPal?
  - id: password
    task: I forgot my password.
  - id: warranty
    task: How long is the blender's warranty?
