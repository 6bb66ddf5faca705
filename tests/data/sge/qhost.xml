<?xml version='1.0'?>
<qhost xmlns:xsd="http://arc.liv.ac.uk/repos/darcs/sge/source/dist/util/resources/schemas/qhost/qhost.xsd">
 <host name='global'>
   <hostvalue name='arch_string'>-</hostvalue>
   <hostvalue name='num_proc'>-</hostvalue>
   <hostvalue name='m_socket'>-</hostvalue>
   <hostvalue name='m_core'>-</hostvalue>
   <hostvalue name='m_thread'>-</hostvalue>
   <hostvalue name='load_avg'>-</hostvalue>
   <hostvalue name='mem_total'>-</hostvalue>
   <hostvalue name='mem_used'>-</hostvalue>
   <hostvalue name='swap_total'>-</hostvalue>
   <hostvalue name='swap_used'>-</hostvalue>
 </host>
 <host name='ce.lab.test'>
   <hostvalue name='arch_string'>lx-amd64</hostvalue>
   <hostvalue name='num_proc'>2</hostvalue>
   <hostvalue name='m_socket'>1</hostvalue>
   <hostvalue name='m_core'>2</hostvalue>
   <hostvalue name='m_thread'>2</hostvalue>
   <hostvalue name='load_avg'>0.37</hostvalue>
   <hostvalue name='mem_total'>23.5G</hostvalue>
   <hostvalue name='mem_used'>824.0M</hostvalue>
   <hostvalue name='swap_total'>0.0</hostvalue>
   <hostvalue name='swap_used'>0.0</hostvalue>
 <queue name='grid'>
   <queuevalue qname='grid' name='qtype_string'>BIP</queuevalue>
   <queuevalue qname='grid' name='slots_used'>1</queuevalue>
   <queuevalue qname='grid' name='slots'>16</queuevalue>
   <queuevalue qname='grid' name='slots_resv'>0</queuevalue>
   <queuevalue qname='grid' name='state_string'></queuevalue>
 </queue>
 <queue name='never'>
   <queuevalue qname='never' name='qtype_string'>BIP</queuevalue>
   <queuevalue qname='never' name='slots_used'>0</queuevalue>
   <queuevalue qname='never' name='slots'>16</queuevalue>
   <queuevalue qname='never' name='slots_resv'>0</queuevalue>
   <queuevalue qname='never' name='state_string'>d</queuevalue>
 </queue>
 <queue name='epilog'>
   <queuevalue qname='epilog' name='qtype_string'>BIP</queuevalue>
   <queuevalue qname='epilog' name='slots_used'>0</queuevalue>
   <queuevalue qname='epilog' name='slots'>16</queuevalue>
   <queuevalue qname='epilog' name='slots_resv'>0</queuevalue>
   <queuevalue qname='epilog' name='state_string'>E</queuevalue>
 </queue>
 <queue name='prolog'>
   <queuevalue qname='prolog' name='qtype_string'>BIP</queuevalue>
   <queuevalue qname='prolog' name='slots_used'>0</queuevalue>
   <queuevalue qname='prolog' name='slots'>16</queuevalue>
   <queuevalue qname='prolog' name='slots_resv'>0</queuevalue>
   <queuevalue qname='prolog' name='state_string'>E</queuevalue>
 </queue>
 <queue name='short'>
   <queuevalue qname='short' name='qtype_string'>BIP</queuevalue>
   <queuevalue qname='short' name='slots_used'>0</queuevalue>
   <queuevalue qname='short' name='slots'>16</queuevalue>
   <queuevalue qname='short' name='slots_resv'>0</queuevalue>
   <queuevalue qname='short' name='state_string'></queuevalue>
 </queue>
 </host>
</qhost>
