team:
  type: choice
  instructions: Which team should handle this ticket?
  criteria:
    billing: Charges, invoices and payments
    technical: Errors, crashes and bugs in the app
    shipping: Parcels and deliveries
    account: Signing in, passwords and profile details
refund:
  type: noul
  instructions: Does the customer ask for their money back?
mood:
  type: score
  instructions: How does the customer feel?
  criteria: [angry, neutral, happy]
