team:
  type: choice
  instructions: Which team should handle this ticket?
  criteria:
    billing: Charges, invoices and payments
    technical: Errors, crashes and bugs in the app
    shipping: Parcels and deliveries
    account: Signing in, passwords and profile details
