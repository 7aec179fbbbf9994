"""Julia and laya: a ModernBERT encoder with a head that scores each option at its marker."""
